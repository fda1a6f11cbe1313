# The papers' encoders, settings, splits and run counts. It needs a GPU, and files that you supply.
# It trains thousands of models, and has never been timed: we estimate 1 to 5 days on one H100.
corpora:
  mustardpp:
    format: mustardpp_gaze
    folder: data/raw/mustardpp
    gaze_from: mustardpp
    clips: [final_utterance_videos, final_context_videos]
    scenes: with_clips
    note: Any scene whose clips are missing is left out.
  etsa2: {format: etsa2, folder: data/none, gaze_from: etsa2}
  etsa1:
    format: etsa1
    folder: data/raw/etsa1
    gaze_from: etsa1
    unlabelled: {sentiment: ["0"]}
  zuco_sr: {format: zuco_matlab, folder: data/raw/zuco, gaze_from: zuco_sr}

experiments:
  fusion:
    d1:
      corpus: mustardpp
      label: sarcasm
      test_share: 0.212 # 255 of 1,202
      systems:
        - fusion:*@d1@split
        - fusion:*@d1@split@shuffled_gaze
        - fusion:*@no_context@d1@split
        - fusion:*@no_context@d1@split@shuffled_gaze
        - fusion:*@d1@split@authors
    d2:
      corpus: mustardpp
      label: sarcasm
      test_share: 0.255 # 59 of 231
      systems:
        - fusion:*@d2@split
        - fusion:*@d2@split@shuffled_gaze
    d3:
      corpus: mustardpp
      label: sarcasm
      test_share: 0.201 # 195 of 971
      systems:
        - fusion:*@d3@split
        - fusion:*@d3@split@shuffled_gaze
        - fusion:*@d3@split@authors
  classical:
    etsa2:
      corpus: etsa2
      label: sentiment
      systems: &classical
        - naive_bayes@split
        - mlp@split
        - svm@split
        - cnn:text@split
        - cnn:gaze@split
        - cnn:gaze@split@shuffled_gaze
        - cnn:text+gaze@split
        - cnn:text+gaze@split@shuffled_gaze
    etsa1: {corpus: etsa1, label: sentiment, systems: *classical}
  plm_as:
    etsa2:
      corpus: etsa2
      label: sentiment
      systems: &controlled
        - text_only@split
        - plm_as@split
        - plm_as:random_words@split
        - plm_as:shuffled_order@split
        - plm_as:natural_order@split
    etsa1: {corpus: etsa1, label: sentiment, systems: *controlled}
    zuco_three_classes: {corpus: zuco_sr, label: sentiment, systems: *controlled}
    etsa2_unseen_reader:
      corpus: etsa2
      label: sentiment
      repeats: 3
      systems: [text_only@unseen_reader, plm_as@unseen_reader]
  transfer:
    etsa2_to_zuco:
      source: etsa2
      corpus: zuco_sr
      label: sentiment
      systems: [text_only@from_etsa2, plm_as@from_etsa2]
    etsa1_to_zuco:
      source: etsa1
      corpus: zuco_sr
      label: sentiment
      systems: [text_only@from_etsa1, plm_as@from_etsa1]
  predictors:
    mustardpp: {corpus: mustardpp, systems: [cnn, svm, roberta, roberta_adapter]}

audio:
  separate_vocals: true
  mel_unit: power
  max_frequency_hz: 11025
video:
  selector: katna
  max_frames: 1024
# With the seed 42, these offsets give the paper's seeds: 42, 200 and 1005.
gaze_encoder:
  seed_offsets: [0, 158, 963]
classical:
  seed_offsets: [0, 158, 963]
gaze_predictor:
  seed_offsets: [0, 158, 963]
  over_length: false
  net_per_measure: true
  patience: null
  batch_size: 16
  learning_rate: 0.005
  weight_decay: 0
  dropout: 0
fusion:
  seed_offsets: [0, 158, 963]
  gate: softmax
  scaling: max_abs
  patience: null
  loss_tolerance: 0.0001
  test_dropout: true
  weight_decay: 0
  search:
    dropout: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    learning_rate: [0.001, 0.0001]
    batch_size: [256, 384]
    shared_size: [2048, 1024]
    projection_size: [1024, 256]
plm_as:
  seed_offsets:
    [0, 158, 963, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22]
