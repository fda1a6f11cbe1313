# What gaze adds to length and to text, by the probe, on ETSA-II and CopCo.
# Expect about 12 minutes, after the downloads.
corpora:
  etsa2: {format: etsa2, folder: data/none, gaze_from: etsa2}
  copco: {format: copco, folder: data/none, gaze_from: copco}

experiments:
  # A probe with gaze also runs its reference and its shuffled control.
  probe:
    etsa2_sarcasm:
      corpus: etsa2
      label: sarcasm
      systems:
        - probe:text+gaze
        - probe:gaze
        - probe:text+gaze@encoder_tfidf
        - probe:text+gaze@encoder_bart
        - probe:text+gaze@reader_mean
        - probe:gaze@reader_mean
        - probe:text+gaze@encoder_tfidf@reader_mean
        - probe:text+gaze@encoder_bart@reader_mean
    etsa2_wrong:
      corpus: etsa2
      label: wrong
      systems: [probe:text+gaze, probe:text+gaze@encoder_bart]
    copco_dyslexia:
      corpus: copco
      label: dyslexia
      systems: [probe:gaze@given_split, probe:gaze]

text:
  encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2@e8f8c211226b894fcb81acc59f3b34ba3efd5f42
encoders:
  bart: facebook/bart-large-mnli@d7645e127eaf1aefc7862fd59a17a5aa8558b8ce
gaze_predictor:
  model: ridge
  seed_offsets: [0]
