"""Saliency methods: arrays in, arrays out."""
