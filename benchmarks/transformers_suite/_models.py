"""mBART and GPT-2 with seeded weights, as a release of 2021 would have saved them."""

import functools
import json

import transformers

from ._common.fixtures import fixture
from ._common.layers import attention, encoder_decoder_config, feed_forward, norm
from ._common.own_checkpoint import OWN, own_folder
from ._common.pretrained import Pretrained
from ._common.size import by_size
from ._common.weights import count, seeded, write_bin, write_safetensors

_FILES = {"bin": ("pytorch_model", write_bin), "safetensors": ("model", write_safetensors)}


class _Generated:
    """`tied` gives the other names of a tensor, which only a .bin file stores."""

    def __init__(self, config, shapes, tied):
        self.name = f"{config['model_type']}-{count(shapes) / 1e6:.3g}M"
        self._recipe = (config, shapes, tied)
        # transformers imports a model's code on first use. Forked rounds should inherit it.
        getattr(transformers, config["architectures"][0])

    def folder(self, format, shards):
        config, shapes, tied = self._recipe
        stem, save = _FILES[format]

        def write(folder):
            (folder / "config.json").write_text(json.dumps(config))
            weights = seeded(shapes)
            if format == "bin":
                weights.update({alias: weights[name] for alias, name in tied.items()})
            if shards == 1:
                save(weights, folder / f"{stem}.{format}")
                return
            numbers = {name: 1 + i * shards // len(shapes) for i, name in enumerate(shapes)}
            files = {
                name: f"{stem}-{numbers[tied.get(name, name)]:05}-of-{shards:05}.{format}"
                for name in weights
            }
            for file in set(files.values()):
                save({name: x for name, x in weights.items() if files[name] == file}, folder / file)
            index = {"metadata": {"total_size": 4 * count(shapes)}, "weight_map": files}
            (folder / f"{stem}.{format}.index.json").write_text(json.dumps(index))

        name = f"{self.name}-{format}" if shards == 1 else f"shards-{self.name}-{format}"
        return fixture(name, (self._recipe, shards), write)


def _mbart(vocabulary, width, layers):
    config = encoder_decoder_config(vocabulary, width, layers)
    config.update(model_type="mbart", architectures=["MBartForConditionalGeneration"])
    shapes = {"model.shared.weight": (vocabulary, width), "final_logits_bias": (1, vocabulary)}
    tied = {"lm_head.weight": "model.shared.weight"}
    for side in ("model.encoder", "model.decoder"):
        tied[f"{side}.embed_tokens.weight"] = "model.shared.weight"
        shapes[f"{side}.embed_positions.weight"] = (config["max_position_embeddings"] + 2, width)
        norms = [f"{side}.layernorm_embedding", f"{side}.layer_norm"]
        for layer in (f"{side}.layers.{i}" for i in range(layers)):
            for kind in ("self_attn", "encoder_attn") if "decoder" in side else ("self_attn",):
                shapes.update(attention(f"{layer}.{kind}", width))
                norms.append(f"{layer}.{kind}_layer_norm")
            shapes.update(feed_forward(layer, width))
            norms.append(f"{layer}.final_layer_norm")
        for name in norms:
            shapes.update(norm(name, width))
    return _Generated(config, shapes, tied)


def _gpt2(vocabulary, width, layers, positions=256):
    config = {
        "model_type": "gpt2",
        "architectures": ["GPT2LMHeadModel"],
        "vocab_size": vocabulary,
        "n_embd": width,
        "n_layer": layers,
        "n_head": width // 64,
        "n_positions": positions,
        "n_ctx": positions,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    shapes = {
        "transformer.wte.weight": (vocabulary, width),
        "transformer.wpe.weight": (positions, width),
        **norm("transformer.ln_f", width),
    }
    widths = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    for layer in (f"transformer.h.{i}" for i in range(layers)):
        shapes.update({**norm(f"{layer}.ln_1", width), **norm(f"{layer}.ln_2", width)})
        for name, (inputs, outputs) in widths.items():
            shapes[f"{layer}.{name}.weight"] = (inputs * width, outputs * width)
            shapes[f"{layer}.{name}.bias"] = (outputs * width,)
    return _Generated(config, shapes, {"lm_head.weight": "transformer.wte.weight"})


_TINY_GPT2 = _gpt2(1000, 64, 1)
# At full size they have the shapes of mbart-large-cc25 and gpt2-medium.
_SIZED = by_size(
    smallest=[_mbart(1000, 64, 1), _TINY_GPT2],
    small=[_mbart(24_000, 320, 3), _gpt2(16_000, 320, 4)],
    full=[_mbart(250_027, 1024, 12), _gpt2(50_257, 1024, 24, positions=1024)],
)
_BY_NAME = {each.name: each for each in (_TINY_GPT2, *_SIZED)}

GENERATED = [each.name for each in _SIZED]
MODELS = GENERATED + OWN
FORMATS = ["bin", "safetensors"]


def checkpoint(model, format, shards=1):
    if format == "safetensors" and not hasattr(transformers.modeling_utils, "SAFE_WEIGHTS_NAME"):
        raise NotImplementedError("this transformers cannot read safetensors")
    if model in OWN:
        return Pretrained(own_folder(model, format), format, generated=False)
    return Pretrained(_BY_NAME[model].folder(format, shards), format, generated=True)


@functools.lru_cache(maxsize=None)
def warm_up(format, device):
    """Pay for what a process does only once: late imports and, on CUDA, loading kernels."""
    checkpoint(_TINY_GPT2.name, format).load_and_answer(device)
