"""Trains small tokenizers that together use every part that Sconce supports."""

import json
from collections.abc import Iterator
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

WORDS = (
    r"(?i:'s|'t|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+(?!\S)|\s+"
)
SPECIAL = ["<unk>", "<pad>", "<s>", "</s>", "<mask>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def untrained(size: int) -> Iterator[tuple[str, Tokenizer, trainers.Trainer]]:
    common = {"special_tokens": SPECIAL, "show_progress": False}
    ends = [("<s>", 2), ("</s>", 3)]

    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    tokenizer.normalizer = norm.NFC()
    split = pre.Split(Regex(WORDS), "isolated")
    tokenizer.pre_tokenizer = pre.Sequence([split, pre.ByteLevel(False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size + 256, initial_alphabet=alphabet, **common)
    yield "byte_level", tokenizer, trainer

    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", ends)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1)])
    yield "byte_fallback", tokenizer, trainers.BpeTrainer(vocab_size=size, **common)

    tokenizer = Tokenizer(models.WordPiece(unk_token="<unk>"))
    tokenizer.normalizer = norm.BertNormalizer()
    tokenizer.pre_tokenizer = pre.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(ends[1], ends[0])
    tokenizer.decoder = decoders.WordPiece()
    yield "word_piece", tokenizer, trainers.WordPieceTrainer(vocab_size=size, **common)

    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer = norm.Sequence([norm.NFKC(), norm.Replace(Regex(" {2,}"), " ")])
    tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first")
    tokenizer.post_processor = processors.RobertaProcessing(ends[1], ends[0])
    tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
    trainer = trainers.UnigramTrainer(vocab_size=size, unk_token="<unk>", **common)
    yield "unigram", tokenizer, trainer

    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    steps = [norm.Strip(), norm.NFKD(), norm.StripAccents(), norm.Lowercase()]
    tokenizer.normalizer = norm.Sequence(steps)
    steps = [pre.Split("e", "merged_with_previous"), pre.Split("t", "merged_with_next")]
    steps += [pre.Whitespace(), pre.Punctuation("contiguous"), pre.Digits()]
    tokenizer.pre_tokenizer = pre.Sequence(steps)
    yield "splits", tokenizer, trainers.BpeTrainer(vocab_size=size, **common)


def write(root: Path, texts: list[str], size: int) -> dict[str, Path]:
    """Writes each as ROOT/NAME/tokenizer.json, and returns the folders."""
    folders = {}
    for name, tokenizer, trainer in untrained(size):
        tokenizer.train_from_iterator(texts, trainer)
        saved = json.loads(tokenizer.to_str())
        if name == "byte_fallback":
            vocabulary = saved["model"]["vocab"]
            vocabulary |= {token: len(vocabulary) + i for i, token in enumerate(BYTES)}
        tokenizer = Tokenizer.from_str(json.dumps(saved))
        tokenizer.add_tokens([AddedToken("[x]", lstrip=True, rstrip=True, normalized=False)])
        tokenizer.add_tokens([AddedToken("zz", single_word=True)])
        folders[name] = root / name
        folders[name].mkdir(exist_ok=True)
        tokenizer.save(str(folders[name] / "tokenizer.json"), pretty=False)
    return folders
