"""Names and shapes of the weights in fairseq's encoder-decoder models: mBART and NLLB."""


def linear(name, inputs, outputs):
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norm(name, width):
    return {f"{name}.weight": (width,), f"{name}.bias": (width,)}


def feed_forward(name, width):
    return {**linear(f"{name}.fc1", width, 4 * width), **linear(f"{name}.fc2", 4 * width, width)}


def attention(name, width):
    shapes = {}
    for part in ("q", "k", "v", "out"):
        shapes.update(linear(f"{name}.{part}_proj", width, width))
    return shapes


def encoder_decoder_config(vocabulary, width, layers):
    config = {
        "vocab_size": vocabulary,
        "d_model": width,
        "max_position_embeddings": 1024,
        "scale_embedding": True,
        "is_encoder_decoder": True,
    }
    for side in ("encoder", "decoder"):
        config[f"{side}_layers"] = layers
        config[f"{side}_attention_heads"] = width // 64
        config[f"{side}_ffn_dim"] = 4 * width
    return config
