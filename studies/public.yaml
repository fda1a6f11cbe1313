# The corpora that anyone can download, with settings that fit two CPU cores.
# With bf16, expect a first report after 11 minutes, and the rest in 1 to 2 hours. Without, 3 to 5.
corpora:
  mustardpp: {format: mustardpp, folder: data/none, gaze_from: etsa2}
  etsa2:
    format: etsa2
    folder: data/none
    gaze_from: etsa2
    note: >-
      Fusion's settings were picked from eight candidates by sentiment scores on ZuCo and on these
      texts, where sarcasm is nearly always negative. That may flatter fusion, with and without gaze.
  zuco_sr: {format: zuco_sr, folder: data/none, gaze_from: zuco_sr}
  zuco_nr: {format: zuco_nr, folder: data/none, gaze_from: zuco_nr}

experiments:
  fusion:
    mustardpp_sarcasm:
      corpus: mustardpp
      label: sarcasm
      systems:
        - fusion:text
        - fusion:text+predicted_gaze
        - fusion:text+predicted_gaze@shuffled_gaze
        - fusion:text@no_context
        - fusion:text@unseen_group
    etsa2_sarcasm:
      corpus: etsa2
      label: sarcasm
      systems:
        - fusion:text
        - fusion:text+gaze
        - fusion:text+gaze@shuffled_gaze
        - fusion:gaze
        - fusion:gaze@shuffled_gaze
    etsa2_scarce_gaze:
      corpus: etsa2
      label: sarcasm
      recorded_items: 231
      systems:
        - fusion:text@d1
        - fusion:text+gaze@d1
        - fusion:text+gaze@d1@shuffled_gaze
        - fusion:text@d2
        - fusion:text+gaze@d2
        - fusion:text+gaze@d2@shuffled_gaze
        - fusion:text@d3
        - fusion:text+predicted_gaze@d3
        - fusion:text+predicted_gaze@d3@shuffled_gaze
  classical:
    etsa2_sentiment:
      corpus: etsa2
      label: sentiment
      systems:
        - naive_bayes
        - mlp
        - svm
        - cnn:text
        - cnn:gaze
        - cnn:gaze@shuffled_gaze
        - cnn:text+gaze
        - cnn:text+gaze@shuffled_gaze
  plm_as:
    etsa2_text_only: {corpus: etsa2, label: sentiment, systems: [text_only]}
    etsa2_plm_as: {corpus: etsa2, label: sentiment, systems: [plm_as]}
    etsa2_random_words: {corpus: etsa2, label: sentiment, repeats: 1, systems: [plm_as:random_words]}
    etsa2_shuffled_order: {corpus: etsa2, label: sentiment, repeats: 1, systems: [plm_as:shuffled_order]}
    etsa2_natural_order: {corpus: etsa2, label: sentiment, repeats: 1, systems: [plm_as:natural_order]}
    etsa2_generated: {corpus: etsa2, label: sentiment, repeats: 1, systems: [plm_as:generated]}
    etsa2_multitask: {corpus: etsa2, label: sentiment, repeats: 1, systems: [multitask]}
  best:
    mustardpp_sarcasm:
      corpus: mustardpp
      label: sarcasm
      systems: [best, best@no_gaze, best@shuffled_gaze]
    etsa2_sentiment:
      corpus: etsa2
      label: sentiment
      systems: [best, best@no_gaze, best@shuffled_gaze]
  transfer:
    etsa2_to_zuco:
      source: etsa2
      corpus: zuco_sr
      label: sentiment
      systems: [text_only@from_etsa2, plm_as@from_etsa2]
    etsa2_to_zuco_best:
      source: etsa2
      corpus: zuco_sr
      label: sentiment
      systems:
        - best@from_etsa2
        - best@from_etsa2@no_gaze
        - best@from_etsa2@shuffled_gaze
        - zero_shot@from_etsa2
  predictors:
    etsa2_frozen: {corpus: etsa2, systems: [cnn, svm]}
    etsa2_roberta: {corpus: etsa2, repeats: 1, systems: [roberta]}
    etsa2_roberta_adapter: {corpus: etsa2, repeats: 1, systems: [roberta_adapter]}

exports:
  sarcasm: {corpus: mustardpp, label: sarcasm, system: best}
  sentiment: {corpus: etsa2, label: sentiment, system: best}
  gaze: {corpus: etsa2, label: gaze}

generator:
  corpora: [etsa2, zuco_sr, zuco_nr]
text:
  encoder: facebook/bart-large-mnli@d7645e127eaf1aefc7862fd59a17a5aa8558b8ce
video:
  encoder: microsoft/resnet-50@34c2154c194f829b11125337b98c8f5f9965ff19
fusion:
  shared_size: 256
  projection_size: 128
  input_dropout: 0.5
  dropout: 0.1
  epochs: 5
  patience: null
  batch_size: 64
  schedule: linear
  warmup: 0.1
# The paper's recipe, reduced to run on two cores without bf16.
plm_as:
  trained_layers: 3
  epochs: 3
gaze_encoder:
  trained_layers: 3
  epochs: 3
  learning_rate: 0.0001
