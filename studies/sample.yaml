# Every stage and modality, on bundled synthetic data. Expect about 5 minutes.
corpora:
  synthetic_read:
    format: tables
    folder: data/sample/read
    gaze_from: synthetic_read
    note: Synthetic data with planted effects. These scores say nothing about people.
  synthetic_filmed:
    format: tables
    folder: data/sample/filmed
    gaze_from: synthetic_read
    clips: [utterance, context]
    note: Synthetic data with planted effects. These scores say nothing about people.

experiments:
  probe:
    synthetic_sarcasm:
      corpus: synthetic_read
      label: sarcasm
      systems: [probe:text+gaze, probe:gaze, probe:text+gaze@reader_mean]
  fusion:
    synthetic_sarcasm:
      corpus: synthetic_read
      label: sarcasm
      recorded_items: 60
      systems:
        - fusion:text
        - fusion:text+gaze
        - fusion:text+gaze@shuffled_gaze
        - fusion:text@d1@split
        - fusion:text+gaze@d1@split
      test_share: 0.3
    synthetic_clips:
      corpus: synthetic_filmed
      label: sarcasm
      systems: [fusion:text, fusion:text+audio+video, fusion:text+audio+video+predicted_gaze]
  classical:
    synthetic_sarcasm:
      corpus: synthetic_read
      label: sarcasm
      repeats: 1
      systems: [naive_bayes, svm, mlp, cnn:text, cnn:text+gaze]
  plm_as:
    synthetic_sarcasm:
      corpus: synthetic_read
      label: sarcasm
      systems:
        - text_only
        - plm_as
        - plm_as:random_words
        - plm_as:shuffled_order
        - plm_as:natural_order
    synthetic_sentiment:
      corpus: synthetic_read
      label: sentiment
      repeats: 1
      systems: [text_only, plm_as, plm_as:generated, multitask]
  best:
    synthetic_sarcasm: {corpus: synthetic_read, label: sarcasm, systems: [best, best@no_gaze]}
  transfer:
    synthetic_sentiment:
      source: synthetic_read
      corpus: synthetic_filmed
      label: sentiment
      repeats: 2
      systems: [text_only@from_synthetic_read]
  predictors:
    synthetic: {corpus: synthetic_read, systems: [cnn, svm, roberta_adapter]}

exports:
  sarcasm: {corpus: synthetic_read, label: sarcasm, system: best}
  sentiment: {corpus: synthetic_read, label: sentiment, system: best}
  gaze: {corpus: synthetic_read, label: gaze}

generator:
  corpora: [synthetic_read]
  encoder: google/bert_uncased_L-2_H-128_A-2@30b0a37ccaaa32f332884b96992754e246e48c5f
  hidden_size: 32
  samples: 3
  learning_rate: 0.01
best:
  seed_offsets: [0, 100000]
  encoders: []
  judges: [cross-encoder/nli-MiniLM2-L6-H768@b95119ce93d3e065de6214e38cd4a97b0f2f2c6d]
  speech_encoders: [openai/whisper-tiny@169d4a4341b33bc18d8881c4b69c2e104e1cc0af]
text:
  encoder: facebook/bart-base@aadd2ab0ae0c8268c7c9693540e9904811f36177
video:
  encoder: microsoft/resnet-50@34c2154c194f829b11125337b98c8f5f9965ff19
gaze_predictor:
  seed_offsets: [0]
  hidden_sizes: [128, 64]
gaze_encoder:
  encoder: google/bert_uncased_L-2_H-128_A-2@30b0a37ccaaa32f332884b96992754e246e48c5f
  seed_offsets: [0]
  trained_layers: 1
  epochs: 3
  adapter_size: 16
classical:
  embeddings: google/bert_uncased_L-2_H-128_A-2@30b0a37ccaaa32f332884b96992754e246e48c5f
  filters: 16
  hidden_size: 32
  epochs: 15
  learning_rate: 0.005
fusion:
  seed_offsets: [0, 100000]
  shared_size: 64
  projection_size: 32
  input_dropout: 0.3
  dropout: 0.1
  epochs: 15
  patience: null
  schedule: linear
  batch_size: 32
plm_as:
  encoder: google/bert_uncased_L-2_H-128_A-2@30b0a37ccaaa32f332884b96992754e246e48c5f
  seed_offsets: [0, 100000, 200000]
  trained_layers: 1
  epochs: 6
  learning_rate: 0.002
