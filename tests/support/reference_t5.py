"""Our T5's weights in `transformers`' T5, the reference for tests and for the speed benchmark."""

from tigon_models.networks.t5 import PAD
from tigon_models.networks.t5_layers import BUCKETS, MAX_DISTANCE


def reference_t5(network):
    """Copy a `T5Network` that has a SID head. Its input is `network.embed`, or token IDs."""
    from transformers import T5Config, T5ForConditionalGeneration  # takes seconds

    config = network.config
    reference = T5ForConditionalGeneration(
        T5Config(
            vocab_size=network.tokens.num_embeddings,
            d_model=config.width,
            d_kv=config.head_width,
            d_ff=config.feed_forward,
            num_layers=config.layers,
            num_decoder_layers=config.decoder_layers,
            num_heads=config.heads,
            relative_attention_num_buckets=BUCKETS,
            relative_attention_max_distance=MAX_DISTANCE,
            dropout_rate=config.dropout,
            pad_token_id=PAD,
            decoder_start_token_id=PAD,
            eos_token_id=network.first_gap_token - 1,
        )
    )
    tied = ("shared", "encoder.embed_tokens", "decoder.embed_tokens", "lm_head")
    modules = dict.fromkeys(tied, network.tokens)
    for name in ("encoder", "decoder"):
        modules |= {
            f"{name}.{key}": part for key, part in stack_modules(getattr(network, name)).items()
        }
    reference.load_state_dict({f"{name}.weight": part.weight for name, part in modules.items()})
    return reference.to(network.tokens.weight.device).eval()


def stack_modules(stack):
    modules = {
        "final_layer_norm": stack.norm,
        "block.0.layer.0.SelfAttention.relative_attention_bias": stack.position_bias,
    }
    for depth, block in enumerate(stack.blocks):
        layers = [_attention("SelfAttention", block.attention)]
        if hasattr(block, "cross_attention"):
            layers.append(_attention("EncDecAttention", block.cross_attention))
        layers.append(
            {
                "layer_norm": block.feed_forward.norm,
                "DenseReluDense.wi": block.feed_forward.inner,
                "DenseReluDense.wo": block.feed_forward.outer,
            }
        )
        for place, layer in enumerate(layers):
            modules |= {f"block.{depth}.layer.{place}.{key}": part for key, part in layer.items()}
    return modules


def _attention(name, attention):
    return {
        "layer_norm": attention.norm,
        f"{name}.q": attention.query,
        f"{name}.k": attention.key,
        f"{name}.v": attention.value,
        f"{name}.o": attention.output,
    }
