"""Tiny networks with random weights, saved as pretrained ones are. They tell colours apart."""

import pytest

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
SIZES |= {"num_attention_heads": 2}
PATCHES = SIZES | {"image_size": 32, "patch_size": 8}
KINDS = ("image", "convolutional", "timm", "text-matched", "video", "text-matched video")


def save_network(folder, kind="image", seed=0):
    torch = pytest.importorskip("torch", reason="needs the `appearance` extra")
    hub = pytest.importorskip("transformers", reason="needs the `appearance` extra")
    torch.manual_seed(seed)
    if kind == "timm":  # whose maps have their channels last
        import timm

        network = timm.create_model("test_mambaout")
        timm.models.save_for_hf(network, folder, safe_serialization=True)
        return str(folder)
    text, frames = SIZES | {"vocab_size": 8}, {"num_frames": 4}
    mixing = {"mit_hidden_size": 32, "mit_intermediate_size": 32, "mit_num_attention_heads": 2}
    towers = {"text_config": text, "projection_dim": 32}
    network = {
        "image": lambda: hub.ViTForImageClassification(hub.ViTConfig(**PATCHES)),
        "convolutional": lambda: hub.ResNetModel(hub.ResNetConfig(hidden_sizes=[8], depths=[1])),
        "text-matched": lambda: hub.CLIPModel(hub.CLIPConfig(vision_config=PATCHES, **towers)),
        "video": lambda: hub.VideoMAEModel(hub.VideoMAEConfig(**PATCHES, **frames)),
        "text-matched video": lambda: hub.XCLIPModel(
            hub.XCLIPConfig(vision_config=PATCHES | frames | mixing, **towers)
        ),
    }[kind]()
    network.save_pretrained(folder)
    processor = hub.VideoMAEImageProcessor if "video" in kind else hub.CLIPImageProcessor
    processor(size={"shortest_edge": 32}, crop_size=32).save_pretrained(folder)
    return str(folder)
