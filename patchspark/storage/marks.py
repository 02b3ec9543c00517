"""The names by which a folder is known to hold a corpus, or an aspect model."""

LOG_FOLDER = "_delta_log"
WEIGHTS_FILE = "model.safetensors"
