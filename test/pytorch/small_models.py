"""Small versions of well-known models, with random weights. Each gives a module and its inputs."""

import torch
import transformers as hf

SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "intermediate_size": 48,
}
WORDS = 100


def tokens(length=7):
    return torch.randint(3, WORDS, (2, length))


def padded():
    mask = torch.ones(2, 7, dtype=torch.int64)
    mask[1, 5:] = 0
    return {"input_ids": tokens(), "attention_mask": mask}


def gpt2():
    return hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=WORDS, **SMALL)), {"input_ids": tokens()}


def llama():
    config = hf.LlamaConfig(vocab_size=WORDS, num_key_value_heads=2, **SMALL)
    return hf.LlamaForCausalLM(config), padded()


def bert():
    return hf.BertModel(hf.BertConfig(vocab_size=WORDS, **SMALL)), padded()


def t5():
    config = hf.T5Config(vocab_size=WORDS, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4)
    return hf.T5ForConditionalGeneration(config), padded() | {"decoder_input_ids": tokens(3)}


def vit():
    config = hf.ViTConfig(image_size=16, patch_size=4, **SMALL)
    return hf.ViTForImageClassification(config), {"pixel_values": torch.randn(1, 3, 16, 16)}


def whisper():
    sizes = {"layers": 1, "attention_heads": 4, "ffn_dim": 48}
    both = {
        f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()
    }
    config = hf.WhisperConfig(
        vocab_size=WORDS,
        d_model=32,
        num_mel_bins=8,
        max_source_positions=10,
        pad_token_id=0,
        **both,
    )
    inputs = {"input_features": torch.randn(2, 8, 20), "decoder_input_ids": tokens(3)}
    return hf.WhisperForConditionalGeneration(config), inputs


def resnet():
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    return hf.ResNetForImageClassification(config), {"pixel_values": torch.randn(1, 3, 32, 32)}


def mixtral():
    config = hf.MixtralConfig(vocab_size=WORDS, num_key_value_heads=2, num_local_experts=4, **SMALL)
    return hf.MixtralForCausalLM(config), {"input_ids": tokens()}


MODELS = [gpt2, llama, bert, t5, vit, whisper, resnet, mixtral]
