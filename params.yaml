# Every setting that changes a result. docs/params.md explains each one.
# `askance study NAME` rewrites the values from studies/NAME.yaml.
study: sample
seed: 42            # initialisation and batch order; each repeat adds its offset
device: auto        # auto (CUDA when there is one), cpu or cuda
precision: auto     # auto (bf16 where the hardware has it), fp32 or bf16

folds:
  count: 5
  inner_parts: 6    # early stopping holds out one of these
  seed: 0

text:
  encoder: facebook/bart-base@aadd2ab0ae0c8268c7c9693540e9904811f36177
  last_layers: 4

encoders: {}        # further text encoders by name, for @encoder_NAME
encoder_directory: data/none  # holds every encoder that is a local directory

audio:
  encoder: null
  layers:
    - 1
  separate_vocals: false
  mel_unit: db
  max_frequency_hz: 7000
  segment_seconds: 1.0

video:
  encoder: microsoft/resnet-50@34c2154c194f829b11125337b98c8f5f9965ff19
  selector: pyav    # pyav or katna
  max_frames: 5

gaze:
  select: 25        # measures kept by KBest in each training fold

gaze_predictor:
  seed_offsets: [0]
  epochs: 200
  patience: 5       # null runs every epoch and holds nothing out
  batch_size: 64    # in items, each with all its readers
  learning_rate: 0.0005
  betas: [0.9, 0.999]
  weight_decay: 0.01
  schedule: constant
  warmup: 0.0
  dropout: 0.2
  model: ffnn
  over_length: true
  net_per_measure: false
  hidden_sizes: [128, 64]

gaze_encoder:
  seed_offsets: [0]
  epochs: 3
  patience: null
  batch_size: 16
  learning_rate: 2e-05
  betas: [0.9, 0.999]
  weight_decay: 0.01
  schedule: linear
  warmup: 0.1
  dropout: 0.1
  encoder: google/bert_uncased_L-2_H-128_A-2@30b0a37ccaaa32f332884b96992754e246e48c5f
  trained_layers: 1
  adapter_size: 16
  adapter_learning_rate: 0.0005

probe:
  seed_offsets: [0]
  curves: true      # refit with fewer items and readers, for the report

fusion:
  seed_offsets: [0, 100000]
  epochs: 15
  patience: null
  batch_size: 32
  learning_rate: 0.001
  betas: [0.5, 0.99]
  weight_decay: 0.01
  schedule: linear
  warmup: 0.0
  dropout: 0.1
  search:
    dropout: []
    input_dropout: []
    learning_rate: []
    batch_size: []
    shared_size: []
    projection_size: []
  shared_size: 64
  projection_size: 32
  gate: sigmoid     # sigmoid (the paper) or softmax (its code)
  input_dropout: 0.3

  scaling: standard
  loss_tolerance: null
  test_dropout: false
classical:
  seed_offsets: [0, 100000, 200000]
  epochs: 15
  patience: 3
  batch_size: 32
  learning_rate: 0.005
  betas: [0.9, 0.999]
  weight_decay: 0.01
  schedule: constant
  warmup: 0.0
  dropout: 0.25
  embeddings: google/bert_uncased_L-2_H-128_A-2@30b0a37ccaaa32f332884b96992754e246e48c5f
  filters: 16
  widths: [3, 4, 5]
  hidden_size: 32

plm_as:
  encoder: google/bert_uncased_L-2_H-128_A-2@30b0a37ccaaa32f332884b96992754e246e48c5f
  trained_layers: 1 # the top ones; null trains the whole encoder
  seed_offsets: [0, 100000, 200000]
  epochs: 6
  patience: null
  batch_size: 16
  learning_rate: 0.002
  betas: [0.9, 0.999]
  weight_decay: 0.01
  schedule: linear
  warmup: 0.1
  dropout: 0.1

multitask:
  gaze_weight: 1.0
generator:
  seed_offsets:
    - 0
  epochs: 6
  patience: null
  batch_size: 16
  learning_rate: 0.01
  betas:
    - 0.9
    - 0.999
  weight_decay: 0.01
  schedule: linear
  warmup: 0.05
  dropout: 0.3
  corpora:
    - synthetic_read
  encoder: google/bert_uncased_L-2_H-128_A-2@30b0a37ccaaa32f332884b96992754e246e48c5f
  hidden_size: 32
  samples: 3
best:
  seed_offsets:
    - 0
    - 100000
  encoders: []
  judges:
    - cross-encoder/nli-MiniLM2-L6-H768@b95119ce93d3e065de6214e38cd4a97b0f2f2c6d
  hypotheses:
    sarcasm:
      sarcastic: B is being sarcastic.
    sentiment:
      positive: The writer feels positive about it.
  speech_encoders:
    - openai/whisper-tiny@169d4a4341b33bc18d8881c4b69c2e104e1cc0af
  speech_layers:
    - 1
    - 2
    - 4
    - 6
    - 9
    - 12
compare:
  resamples: 2000
  confidence: 0.95
  margin_bits: 0.005
  seed: 0

estimators: {}      # the settings of each estimator in plugins/, by its name

corpora:
  synthetic_read:
    format: tables
    folder: data/sample/read
    gaze_from: synthetic_read
    download: true
    download_clips: false
    clips: []
    scenes: all
    unlabelled: {}
    note: Synthetic data with planted effects. These scores say nothing about people.
    items: items.csv
    sheet: null
    encoding: null
    columns: {}
    labels: null
    keep_classes: []
    readers: null
    trial_folds: null
    gaze: null
    gaze_columns: {}
    eye: null
    first_word: null
    time_unit: ms
    trial_start: null
    trial_end: null
    measures: auto
    exclude:
      fixations_under_ms: null
      fixations_over_ms: null
      trials_under_fixations: null
      trials: []
      rereadings: false
      unknown_items: false
      bad_clips: false
  synthetic_filmed:
    format: tables
    folder: data/sample/filmed
    gaze_from: synthetic_read
    download: true
    download_clips: false
    clips:
      - utterance
      - context
    scenes: all
    unlabelled: {}
    note: Synthetic data with planted effects. These scores say nothing about people.
    items: items.csv
    sheet: null
    encoding: null
    columns: {}
    labels: null
    keep_classes: []
    readers: null
    trial_folds: null
    gaze: null
    gaze_columns: {}
    eye: null
    first_word: null
    time_unit: ms
    trial_start: null
    trial_end: null
    measures: auto
    exclude:
      fixations_under_ms: null
      fixations_over_ms: null
      trials_under_fixations: null
      trials: []
      rereadings: false
      unknown_items: false
      bad_clips: false
experiments:
  probe:
    synthetic_sarcasm:
      corpus: synthetic_read
      systems:
        - probe:text+gaze
        - probe:gaze
        - probe:text+gaze@reader_mean
      repeats: null
      label: sarcasm
      recorded_items: null
      test_share: 0.1
  fusion:
    synthetic_sarcasm:
      corpus: synthetic_read
      systems:
        - fusion:text
        - fusion:text+gaze
        - fusion:text+gaze@shuffled_gaze
        - fusion:text@d1@split
        - fusion:text+gaze@d1@split
      repeats: null
      label: sarcasm
      recorded_items: 60
      test_share: 0.3
    synthetic_clips:
      corpus: synthetic_filmed
      systems:
        - fusion:text
        - fusion:text+audio+video
        - fusion:text+audio+video+predicted_gaze
      repeats: null
      label: sarcasm
      recorded_items: null
      test_share: 0.1
  classical:
    synthetic_sarcasm:
      corpus: synthetic_read
      systems:
        - naive_bayes
        - svm
        - mlp
        - cnn:text
        - cnn:text+gaze
      repeats: 1
      label: sarcasm
      recorded_items: null
      test_share: 0.1
  plm_as:
    synthetic_sarcasm:
      corpus: synthetic_read
      systems:
        - text_only
        - plm_as
        - plm_as:random_words
        - plm_as:shuffled_order
        - plm_as:natural_order
      repeats: null
      label: sarcasm
      recorded_items: null
      test_share: 0.1
    synthetic_sentiment:
      corpus: synthetic_read
      systems:
        - text_only
        - plm_as
        - plm_as:generated
        - multitask
      repeats: 1
      label: sentiment
      recorded_items: null
      test_share: 0.1
  best:
    synthetic_sarcasm:
      corpus: synthetic_read
      systems:
        - best
        - best@no_gaze
      repeats: null
      label: sarcasm
      recorded_items: null
      test_share: 0.1
  custom: {}        # the systems of estimators in plugins/
  transfer:
    synthetic_sentiment:
      corpus: synthetic_filmed
      systems:
        - text_only@from_synthetic_read
      repeats: 2
      label: sentiment
      recorded_items: null
      test_share: 0.1
      source: synthetic_read
  predictors:
    synthetic:
      corpus: synthetic_read
      systems:
        - cnn
        - svm
        - roberta_adapter
      repeats: null
exports:
  sarcasm:
    corpus: synthetic_read
    label: sarcasm
    system: best
    recorded_items: null
  sentiment:
    corpus: synthetic_read
    label: sentiment
    system: best
    recorded_items: null
  gaze:
    corpus: synthetic_read
    label: gaze
    system: null
    recorded_items: null
