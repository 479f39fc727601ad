"""Networks and their training loops. These import torch, so plugins import them only to fit."""
