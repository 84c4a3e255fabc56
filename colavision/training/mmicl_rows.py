"""MIC examples as the token ids that one model trains on."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from colavision.errors import ColaError
from colavision.mmicl.data import PICTURES, pictures_cell, read_examples
from colavision.mmicl.tokens import Tokens
from colavision.training.splits import Example

SCHEMA = pa.schema({"ids": pa.list_(pa.int32()), "answer": pa.list_(pa.int32()), "pictures": PICTURES})


def training_examples(files: Sequence[str], tokens: Tokens, skip: Callable[[str], None]) -> Iterator[Example]:
    """A long example loses its first exemplars. One that is still too long goes to `skip`."""
    fault, usable = None, False
    for file in files:
        for number, example in enumerate(read_examples(file), 1):
            passages, answer = example.passages, tokens.answer(example.target)
            try:
                if not passages[-1].pictures:
                    raise ColaError("The question has no image.")
                if len(answer) > tokens.limit:
                    raise ColaError(f"The answer takes {len(answer)} tokens. Shorten it, or raise train.max_tokens.")
                prompt = tokens.fit((passages[start:] for start in range(len(passages))), "train.max_tokens")
            except ColaError as error:
                skip(fault := f"{file}, row {number}: {error}")
                continue
            usable = True
            row = {"ids": prompt.ids, "answer": answer, "pictures": pictures_cell(prompt.pictures)}
            # Held out by the question's own images: exemplars carry no loss, and link nearly every row to every other.
            yield Example(row, [picture.digest for picture in passages[-1].pictures])
    if fault and not usable:
        raise ColaError(f"No example can be trained on. {fault}")
