"""Compares `quantize` with ONNX Runtime's quantisers: file size, distance from float, and speed.

MiniLM is quantised dynamically, and embeds sentences of Python's own manual. ResNet-18, with its
trained weights, is calibrated on some of scikit-image's photographs and tried on the others. A
distance is the relative L2 error of one embedding or one image's logits.
"""

import argparse
import logging
import re
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from feeds import Feed
from models import ROOT, ROUNDS, open_peer, peer_ms, tenlo_ms
from numpy.typing import NDArray
from zoo import prepare

Rows = NDArray[Any]
STORE = ROOT / "build/models"
SENTENCES = 200
CALIBRATION = ["astronaut.png", "brick.png", "coins.png", "hubble_deep_field.jpg", "rocket.jpg"]
TRIAL = ["camera.png", "chelsea.png", "coffee.png", "grass.png", "motorcycle_left.png", "moon.png"]


def tenlo(args: argparse.Namespace, *words: object) -> None:
    subprocess.run([args.tenlo, *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def by_peer(model: Path, feeds: list[Feed]) -> Iterator[Rows]:
    session = open_peer(model, 1)
    return (session.run(None, feed)[0] for feed in feeds)


def by_tenlo(args: argparse.Namespace, model: Path, feeds: list[Feed]) -> Iterator[Rows]:
    case, out = model.with_suffix(".npz"), model.with_suffix(".npy")
    for feed in feeds:
        np.savez(case, allow_pickle=False, **feed)
        tenlo(args, "run", model, "--inputs", case, "--threads", 1, "-o", out)
        yield np.load(out)


def compare(
    args: argparse.Namespace,
    models: dict[str, Path],
    feeds: list[Feed],
    pool: Callable[[Rows], Rows],
) -> None:
    """`models` has the float one, and each quantiser's. Each runs in its own maker's runtime."""
    want = np.concatenate([pool(out) for out in by_peer(models["float"], feeds)])
    distances = {}
    for name, model in list(models.items())[1:]:
        run = partial(by_tenlo, args) if name.startswith("tenlo") else by_peer
        got = np.concatenate([pool(out) for out in run(model, feeds)])
        distances[name] = np.linalg.norm(got - want, axis=1) / np.linalg.norm(want, axis=1)
    closest = np.min([each for name, each in distances.items() if "tenlo" not in name], axis=0)
    for name, each in distances.items():
        size = models[name].stat().st_size / models["float"].stat().st_size
        wins = f"; closer than any peer on {sum(each <= closest)} of {len(each)}"
        figures = f"size {size:.1%}, distance mean {each.mean():.4f}, worst {each.max():.4f}"
        print(f"  {name:27} {figures}{wins if 'tenlo' in name else ''}", flush=True)


def race(args: argparse.Namespace, ours: Path, theirs: Path, cases: list[Path]) -> None:
    for threads in args.threads:
        session = open_peer(theirs, threads)
        for case in cases:
            feed = dict(np.load(case))
            rounds = [
                (tenlo_ms(args, ours, case, threads), peer_ms(session, feed, args.seconds))
                for _ in range(ROUNDS)
            ]
            own, peer = map(min, zip(*rounds, strict=True))
            times = f"tenlo {own:8.2f} ms, ONNX Runtime {peer:8.2f} ms"
            print(f"  {case.stem:12}{threads:2} threads {peer / own:5.2f}x  {times}", flush=True)


def sentences() -> list[Feed]:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    text = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][A-Za-z ,]{30,200}\.(?= )", text)))
    tokens = (np.array([tokenizer.encode(each).ids]) for each in found[:: len(found) // SENTENCES])
    return [
        {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        for ids in tokens
    ][:SENTENCES]


def minilm(args: argparse.Namespace, scratch: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    folder = prepare("minilm", STORE)
    names = ["tenlo", "ONNX Runtime", "ONNX Runtime, per channel"]
    models = {"float": folder / "model.onnx"} | {name: scratch / f"{name}.onnx" for name in names}
    tenlo(args, "opt", models["float"], "--passes", "quantize", "-o", models["tenlo"])
    quantize_dynamic(models["float"], models[names[1]])
    quantize_dynamic(models["float"], models[names[2]], per_channel=True, reduce_range=True)
    compare(args, models, sentences(), lambda states: states.mean(1))
    race(args, models["tenlo"], models[names[1]], sorted(folder.glob("*.npz")))


def crops(name: str) -> Feed:
    """The whole photograph and its four corners, as ImageNet's classifiers want them."""
    from PIL import Image

    image = Image.open(str(files("skimage") / "data" / name)).convert("RGB")
    pixels = np.asarray(image.resize((320, 320)))
    parts = [pixels[y : y + 224, x : x + 224] for y in (0, 96) for x in (0, 96)]
    batch = np.stack([np.asarray(image.resize((224, 224))), *parts]) / 255
    batch = (batch - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"image": np.ascontiguousarray(batch.transpose(0, 3, 1, 2), np.float32)}


def trained_resnet(path: Path) -> Path:
    if not path.exists():
        import timm
        import torch

        net = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
        names = {"input_names": ["image"], "dynamic_axes": {"image": {0: "batch"}}}
        torch.onnx.export(net, (torch.zeros(2, 3, 224, 224),), path, dynamo=False, **names)
    return path


class Reader:
    """Feeds, as ONNX Runtime's quantiser takes them."""

    def __init__(self, feeds: list[Feed]) -> None:
        self.get_next = partial(next, iter(feeds), None)


def resnet18(args: argparse.Namespace, scratch: Path) -> None:
    from onnxruntime.quantization import QuantType, quantize_static

    feeds = [crops(name) for name in CALIBRATION]
    samples = [scratch / f"{name}.npz" for name in CALIBRATION]
    for sample, feed in zip(samples, feeds, strict=True):
        np.savez(sample, allow_pickle=False, **feed)
    original = trained_resnet(STORE / "resnet18.a1_in1k.onnx")
    models = {"float": original}
    for name, flags in {"tenlo": [], "tenlo, least squares": ["--least-squares"]}.items():
        models[name] = scratch / f"{name}.onnx"
        tenlo(args, "calibrate", original, "--inputs", *samples, "-o", models[name], *flags)
        tenlo(args, "opt", models[name], "--passes", "quantize", "-o", models[name])
    tuned = {"per_channel": True, "reduce_range": True, "activation_type": QuantType.QUInt8}
    for name, options in {"ONNX Runtime": {}, "ONNX Runtime, per channel": tuned}.items():
        models[name] = scratch / f"{name}.onnx"
        quantize_static(original, models[name], Reader(feeds), **options)
    compare(args, models, [crops(name) for name in TRIAL], lambda logits: logits)
    np.savez(case := scratch / "1x224.npz", image=feeds[0]["image"][:1])
    race(args, models["tenlo"], models["ONNX Runtime, per channel"], [case])


def main() -> None:
    trials = {"minilm": minilm, "resnet18": resnet18}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(trials), metavar="MODEL")
    parser.add_argument("--tenlo", type=Path, default=ROOT / "build/tenlo")
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.5, help="for each measurement")
    args = parser.parse_args()
    logging.disable(logging.WARNING)  # the quantisers' advice
    for name in args.models:
        print(name, flush=True)
        (scratch := STORE / f"{name}.quantised").mkdir(parents=True, exist_ok=True)
        trials[name](args, scratch)


if __name__ == "__main__":
    main()
