"""A small NllbMoe with seeded weights, in shards with an index."""

import json

from ._common.fixtures import fixture
from ._common.layers import attention, encoder_decoder_config, feed_forward, norm
from ._common.weights import count, seeded, write_bin, write_safetensors

_SPARSE_STEP = 2
_SHARDS = 4
_FILES = {
    "bin": ("pytorch_model", write_bin),
    "safetensors": ("model", write_safetensors),
}


class NllbMoe:
    def __init__(self, vocabulary, width, layers, experts):
        self._config = {
            **encoder_decoder_config(vocabulary, width, layers),
            "model_type": "nllb-moe",
            "architectures": ["NllbMoeForConditionalGeneration"],
            "num_experts": experts,
            "encoder_sparse_step": _SPARSE_STEP,
            "decoder_sparse_step": _SPARSE_STEP,
        }
        self._shapes = {"model.shared.weight": (vocabulary, width)}
        for side in ("encoder", "decoder"):
            self._shapes.update(norm(f"model.{side}.layer_norm", width))
            for number in range(layers):
                self._shapes.update(_layer(side, number, width, experts))
        self.name = f"nllb-moe-{count(self._shapes) / 1e6:.3g}M"

    def folder(self, format):
        stem, write_shard = _FILES[format]

        def write(folder):
            (folder / "config.json").write_text(json.dumps(self._config))
            places = {}
            for shard in range(_SHARDS):
                shapes = dict(list(self._shapes.items())[shard::_SHARDS])
                name = f"{stem}-{shard + 1:05}-of-{_SHARDS:05}.{format}"
                write_shard(seeded(shapes, seed=shard), folder / name)
                places.update(dict.fromkeys(shapes, name))
            index = {"metadata": {"total_size": 4 * count(self._shapes)}, "weight_map": places}
            (folder / f"{stem}.{format}.index.json").write_text(json.dumps(index))

        return fixture(f"{self.name}-{format}", (self._config, self._shapes), write)


def _layer(side, number, width, experts):
    layer = f"model.{side}.layers.{number}"
    shapes = norm(f"{layer}.ff_layer_norm", width)
    for kind in ("self_attn", "cross_attention") if side == "decoder" else ("self_attn",):
        shapes.update(attention(f"{layer}.{kind}", width))
        shapes.update(norm(f"{layer}.{kind}_layer_norm", width))
    if (number + 1) % _SPARSE_STEP:
        return {**shapes, **feed_forward(f"{layer}.ffn", width)}
    shapes[f"{layer}.ffn.router.classifier.weight"] = (experts, width)
    for expert in range(experts):
        shapes.update(feed_forward(f"{layer}.ffn.experts.expert_{expert}", width))
    return shapes
