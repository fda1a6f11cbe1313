"""Audio features: MFCC, mel and prosody, or a speech encoder's hidden states."""
