"""Tiny Hugging Face models with random weights, saved as the hub would serve them."""

import string

import sentencepiece
import torch
import transformers

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = SMALL | {"intermediate_size": 16, "image_size": 8, "patch_size": 4}


def save_vision_model(folder, kind="dinov2", **options):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        if kind == "resnet":
            config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
        else:
            config = transformers.AutoConfig.for_model(kind, **VISION, initializer_range=0.3)
        config.update(options)
        transformers.AutoModelForImageClassification.from_config(config).save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 8, "width": 8}).save_pretrained(folder)
    return folder


def save_clip(folder):
    letters = [*string.ascii_lowercase, "."]
    words = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    ends = {"bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1, "pad_token_id": 0}
    text = SMALL | ends | {"intermediate_size": 16, "vocab_size": len(words)}
    config = transformers.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=12)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.CLIPModel(config).save_pretrained(folder)
    vocabulary = {word: index for index, word in enumerate(words)}
    transformers.CLIPTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    transformers.CLIPImageProcessor(size={"shortest_edge": 10}, crop_size=8).save_pretrained(folder)
    return folder


def save_siglip(folder):
    """With a SentencePiece tokenizer, as the published one has."""
    folder.mkdir()
    with (folder / "spiece.model").open("wb") as file:
        sentences = iter(["a photo of a red green blue thing", string.ascii_lowercase])
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=sentences, model_writer=file, model_type="char", minloglevel=2
        )
    tokenizer = transformers.SiglipTokenizer(str(folder / "spiece.model"))
    text = SMALL | {"intermediate_size": 16, "vocab_size": len(tokenizer)}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.SiglipConfig(text_config=text, vision_config=VISION)
        transformers.SiglipModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    transformers.SiglipImageProcessor(size={"height": 8, "width": 8}).save_pretrained(folder)
    return folder
