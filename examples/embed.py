"""Finds the sentence that is nearest to a question, with all-MiniLM-L6-v2.

It needs `pip install huggingface_hub tokenizers`. With ONNX Runtime only the import would differ.
"""

import numpy as np
from huggingface_hub import hf_hub_download
from tenlo import InferenceSession
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
QUESTION = "What do kittens eat?"
SENTENCES = [
    "The compiler writes vectorised C.",
    "Young cats are fed milk, and later on meat.",
    "It rained all day in Lisbon.",
]


def main() -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    path = hf_hub_download(MODEL, "onnx/model.onnx")
    session = InferenceSession(path, providers=["CPUExecutionProvider"])

    batch = tokenizer.encode_batch([QUESTION, *SENTENCES])
    mask = np.array([each.attention_mask for each in batch])
    feed = {
        "input_ids": np.array([each.ids for each in batch]),
        "attention_mask": mask,
        "token_type_ids": np.array([each.type_ids for each in batch]),
    }
    (states,) = session.run([session.get_outputs()[0].name], feed)

    embeddings = (states * mask[:, :, None]).sum(axis=1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    for score, sentence in zip(embeddings[1:] @ embeddings[0], SENTENCES, strict=True):
        print(f"{score:9.6f}  {sentence}")


if __name__ == "__main__":
    main()
