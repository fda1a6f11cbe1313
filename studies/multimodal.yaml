# Sarcasm detection from text, audio and video, on sitcom clips that it downloads (550 MB).
# Expect about an hour on two CPU cores.
corpora:
  mustardpp:
    format: mustardpp
    folder: data/none
    gaze_from: etsa2
    download_clips: true
    scenes: with_clips
    note: &shortcuts >-
      A gain from clips may not be a gain from sarcasm. Most non-sarcastic Friends scenes come
      from another source than the sarcastic ones, which shows in the audio and video, and most
      shows have a laugh track. The features were chosen after prototypes on these scenes.
  mustard:
    format: mustard
    folder: data/none
    gaze_from: etsa2
    download_clips: true
    scenes: with_clips
    note: *shortcuts
  etsa2: {format: etsa2, folder: data/none, gaze_from: etsa2}

experiments:
  fusion:
    mustardpp_sarcasm:
      corpus: mustardpp
      label: sarcasm
      systems:
        - fusion:*
        - fusion:*@shuffled_gaze
        - fusion:audio@paper_audio
        - fusion:text@unseen_group
        - fusion:audio@unseen_group
        - fusion:text+audio@unseen_group
    mustard_sarcasm:
      corpus: mustard
      label: sarcasm
      systems:
        - fusion:*
        - fusion:*@shuffled_gaze
        - fusion:text@unseen_group
        - fusion:text+audio@unseen_group
        - fusion:text+video@unseen_group
        - fusion:text+audio+video@unseen_group
  best:
    # These files were all resampled to one format, so only MUStARD can test the format.
    mustardpp_sarcasm:
      corpus: mustardpp
      label: sarcasm
      systems:
        - best
        - best:text+audio
        - best:text+audio@no_gaze
        - best:text+audio@shuffled_gaze
        - best@unseen_group
        - best:text+audio@unseen_group
    mustard_sarcasm:
      corpus: mustard
      label: sarcasm
      systems:
        - best
        - best:text+audio
        - best:text+video
        - best:text+audio+video
        - best:text+audio+video@no_gaze
        - best:text+audio+video@shuffled_gaze
        - best:text+recording_format
        - best:text+audio+recording_format
        - best:text+video+recording_format
        - best:text+audio+video+recording_format
        - best@unseen_group
        - best:text+audio@unseen_group
        - best:text+video@unseen_group
        - best:text+audio+video@unseen_group
        - best:text+recording_format@unseen_group
        - best:text+audio+recording_format@unseen_group
        - best:text+video+recording_format@unseen_group
        - best:text+audio+video+recording_format@unseen_group
  predictors:
    etsa2_frozen: {corpus: etsa2, systems: [cnn, svm]}

exports:
  sarcasm: {corpus: mustardpp, label: sarcasm, system: best:text+audio}
  sarcasm_video: {corpus: mustard, label: sarcasm, system: best:text+audio+video}

text:
  encoder: facebook/bart-large-mnli@d7645e127eaf1aefc7862fd59a17a5aa8558b8ce
video:
  encoder: microsoft/resnet-50@34c2154c194f829b11125337b98c8f5f9965ff19
# As in `public`, so nothing here was tuned on these clips.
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
