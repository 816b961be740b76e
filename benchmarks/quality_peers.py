"""OpenNMT-py, Joey NMT, Yoyodyne and plain PyTorch on one thread. Each gives (core-seconds, scores) by checkpoint."""

import json
import os
import random
import subprocess
import sys
import time
import unicodedata
from pathlib import Path

import psutil
import sentencepiece
from quality_tasks import read_lines, write_lines

ENVIRONMENT = os.environ | {
    "OMP_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),  # As nextword sets for itself. Page faults are else a tenth of the time.
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1",
    "WANDB_MODE": "disabled",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def watch(command, work, pattern="none", limit=float("inf")):
    """Runs a command for at most `limit` core-seconds. Gives the core-seconds at which each matching file appeared."""
    seen, spent = {}, 0.0
    with open(work / "log", "a") as log:
        process = psutil.Popen(list(map(str, command)), cwd=work, env=ENVIRONMENT, stdout=log, stderr=log)
        while True:
            running = process.poll() is None
            spent = sum(process.cpu_times()[:2]) if running else spent
            seen = dict.fromkeys(sorted(work.glob(pattern)), spent) | seen
            if not running or spent > limit:
                break
            time.sleep(0.25)
        if running:
            process.terminate(), process.wait()
        elif process.returncode:
            sys.exit(f"{command} failed: see {work / 'log'}.")
    return sorted(seen.items(), key=lambda item: item[1]), spent


def configure(work, settings):
    (work / "config.yaml").write_text(json.dumps(settings))  # JSON is YAML.
    return work / "config.yaml"


def cut_into_pieces(task, work):
    """Joint BPE, made beforehand and not charged to the peer."""
    text = [line for side in task.sides("train") for line in side]
    size = 8_000 if len(text) > 40_000 else 2_000
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text), model_prefix=work / "pieces", model_type="bpe", vocab_size=size,
        character_coverage=1.0, normalization_rule_name="identity", num_threads=1, minloglevel=2,
    )  # fmt: skip
    pieces = sentencepiece.SentencePieceProcessor(str(work / "pieces.model"))
    write_lines(work / "pieces.txt", map(pieces.id_to_piece, range(3, size)))
    for part in ("train", "valid", "test"):
        for name, lines in zip(("src", "trg"), task.sides(part)):
            write_lines(work / f"{part}.{name}", map(" ".join, pieces.encode(lines, out_type=str)))
    return lambda path: ["".join(line.split()).replace("\u2581", " ").strip() for line in read_lines(path)]


def opennmt(task, work, programs, seconds):
    """On a few thousand pairs, a narrow net with a small vocabulary is the first to learn where to attend."""
    joined, small = cut_into_pieces(task, work), len(task.sides("train")[0]) < 20_000
    width, rate, dropout = (128, 0.005, 0.1 if seconds < 1_000 else 0.2) if small else (256, 0.002, 0.2)

    def train(steps, every, name):
        settings = {
            "data": {"corpus": {"path_src": "train.src", "path_tgt": "train.trg"}}, "src_vocab": "pieces.txt",
            "share_vocab": True, "share_embeddings": True, "share_decoder_embeddings": True,
            "seed": 1, "num_workers": 0, "bucket_size": len(task.sides("train")[0]),
            "batch_type": "tokens", "batch_size": 1_000, "normalization": "tokens",
            "encoder_type": "brnn", "decoder_type": "rnn", "rnn_type": "LSTM", "layers": 1, "input_feed": 1,
            "word_vec_size": width, "hidden_size": width, "global_attention": "mlp",
            "param_init": 0, "param_init_glorot": True, "dropout": [dropout], "label_smoothing": 0.1,
            "optim": "adam", "adam_beta2": 0.98, "max_grad_norm": 1, "learning_rate": rate,
            "learning_rate_decay": 0.6, "start_decay_steps": steps * 2 // 3, "decay_steps": max(1, steps // 12),
            "train_steps": steps, "save_checkpoint_steps": every, "save_model": name,
        }  # fmt: skip
        return watch([programs / "onmt_train", "-config", configure(work, settings)], work, f"{name}_step_*.pt")[0]

    (_, first), (_, second) = train(100, 50, "trial")  # To fit the schedule to the budget.
    quarter = round((seconds - first) / (second - first) * 50 / 4)
    for checkpoint, spent in train(4 * quarter, quarter, "model")[3 * small :]:
        options = ["-beam_size", 5, "-length_penalty", "avg", "-max_length", 200, "-max_length_ratio", 2.5]
        watch([programs / "onmt_translate", "-model", checkpoint, "-src", "test.src", "-output", "out", *options], work)
        yield spent, task.score(joined(work / "out"))


def joeynmt(task, work, programs, seconds):
    """An epoch for every 300 of `seconds`."""
    joined = cut_into_pieces(task, work)
    runs = [[]]  # It does not bucket by length, so it gets the pairs sorted into its own batches, which are shuffled.
    pairs = zip(*(read_lines(work / f"train.{name}") for name in ("src", "trg")))
    for width, pair in sorted((1 + max(len(line.split()) for line in pair), pair) for pair in pairs):
        runs[-1].append(pair)
        runs += [[]] * (width * len(runs[-1]) >= 1_500)
    last = runs.pop()
    random.Random(0).shuffle(runs), runs.append(last)
    for place, name in enumerate(("src", "trg")):
        write_lines(work / f"train.{name}", (pair[place] for run in runs for pair in run))
        write_lines(work / f"valid.{name}", read_lines(work / f"valid.{name}")[:50])  # Only to make it save.
    epochs, embeddings = round(seconds / 300), {"embedding_dim": 256, "scale": True}
    layer = {"type": "recurrent", "rnn_type": "lstm", "embeddings": embeddings, "num_layers": 1, "dropout": 0.2}
    settings = {
        "name": "lstm", "joeynmt_version": "2.3.0", "model_dir": "run", "use_cuda": False, "num_workers": 0,
        "data": {"train": "train", "dev": "valid", "dataset_type": "plain"}
        | {name: {"lang": name, "level": "word", "voc_file": "pieces.txt"} for name in ("src", "trg")},
        "testing": {"beam_size": 5, "beam_alpha": 1.0, "batch_size": 32, "max_output_length": 80},
        "training": {
            "optimizer": "adam", "adam_betas": [0.9, 0.98], "label_smoothing": 0.1, "normalization": "tokens",
            "clip_grad_norm": 1.0, "batch_type": "token", "batch_size": 1_500, "shuffle": False, "epochs": epochs,
            "validation_freq": len(runs), "logging_freq": len(runs), "keep_best_ckpts": -1, "print_valid_sents": [],
            "overwrite": True, "learning_rate_min": 0.0001, "learning_rate": 0.004, "scheduling": "exponential",
            "decrease_factor": 0.18 ** (1 / epochs),
        },
        "model": {
            "initializer": "xavier_uniform", "embed_initializer": "normal", "embed_init_weight": 0.0625,
            "tied_embeddings": True, "tied_softmax": True,
            "encoder": layer | {"hidden_size": 128, "bidirectional": True},
            "decoder": layer | {"hidden_size": 256, "attention": "luong", "input_feeding": True}
            | {"init_hidden": "bridge", "hidden_dropout": 0.2},
        },
    }  # fmt: skip
    joey = [programs / "python", "-m", "joeynmt"]
    checkpoints, _ = watch([*joey, "train", configure(work, settings), "--skip-test"], work, "run/[0-9]*.ckpt")
    for checkpoint, spent in checkpoints[1:]:
        settings["testing"]["load_model"] = str(checkpoint)
        with open(work / "test.src") as lines, open(work / "out", "w") as out, open(work / "log", "a") as log:
            command = [*joey, "translate", configure(work, settings)]
            subprocess.run(command, cwd=work, env=ENVIRONMENT, stdin=lines, stdout=out, stderr=log, check=True)
        yield spent, task.score(joined(work / "out"))


def yoyodyne(task, work, programs, seconds):
    """The checkpoint that is best on validation. A larger table gets the epochs that fit, and more regularisation."""
    sources, targets = task.sides("train")
    epochs = 22 if (large := len(sources) >= 10_000) else 30
    letters = "".join(sources)  # Korean syllables are given as their parts, which is how nextword reads them.
    form = "NFD" if 2 * len(set(unicodedata.normalize("NFD", letters))) < len(set(letters)) else "NFC"
    for part in ("train", "valid", "test"):
        write_lines(work / f"{part}.tsv", (f"{unicodedata.normalize(form, a)}\t{b}" for a, b in zip(*task.sides(part))))
    data = {"train": "train.tsv", "val": "valid.tsv"}
    data |= {"model_dir": "run", "target_sep": " " * (" " in targets[0]), "batch_size": 64 if large else 32}
    encoder = {"class_path": "yoyodyne.models.modules.LSTMEncoder", "init_args": {"hidden_size": 128}}
    model = {"source_encoder": encoder, "decoder_hidden_size": 256, "embedding_size": 128, "max_target_length": 40}
    model |= {"label_smoothing": 0.1, "decoder_dropout": 0.3} if large else {}
    model["scheduler"] = {"class_path": "torch.optim.lr_scheduler.CosineAnnealingLR", "init_args": {"T_max": epochs}}
    model["optimizer"] = {"class_path": "torch.optim.Adam", "init_args": {"lr": 0.002}}
    settings = {
        "seed_everything": 1,
        "data": data,
        "model": {"class_path": "yoyodyne.models.SoftAttentionLSTMModel", "init_args": model},
        "checkpoint": {"filename": "best", "monitor": "val_accuracy", "mode": "max"},
        "trainer": {"accelerator": "cpu", "max_epochs": epochs, "enable_progress_bar": False},
    }
    _, spent = watch([programs / "yoyodyne", "fit", "--config", configure(work, settings)], work, limit=seconds)
    files = ["--data.predict", "test.tsv", "--prediction.path", "out"]
    best = next(work.rglob("best.ckpt"))
    watch([programs / "yoyodyne", "predict", "--config", "config.yaml", "--ckpt_path", best, *files], work)
    yield spent, task.score(read_lines(work / "out"))


def pytorch(folder, work, seconds):
    watch([sys.executable, Path(__file__).parent / "peer_pytorch_lm.py", folder, seconds, "curve.json"], work)
    return json.loads((work / "curve.json").read_text())
