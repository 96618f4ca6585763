import json
from itertools import count

import numpy as np
import pytest
import soundfile

from tests.support.command import runnel


@pytest.fixture
def run(tmp_path):
    """Runs a pipeline's text, or a path, on samples or a recording. Returns its outputs by name."""
    numbers = count()

    def run(pipeline, audio, *flags, rate=16000):
        out = tmp_path / f"out{next(numbers)}"
        if isinstance(pipeline, str):
            (tmp_path / "a.pipeline.yaml").write_text(pipeline)
            pipeline = tmp_path / "a.pipeline.yaml"
        if isinstance(audio, np.ndarray):
            soundfile.write(tmp_path / "in.wav", audio, rate, subtype="FLOAT")
            audio = tmp_path / "in.wav"
        runnel("run", pipeline, *flags, "--input", f"audio={audio}", "--out", out)
        results = {path.stem: np.load(path) for path in out.glob("*.npy")}
        for path in out.glob("*.jsonl"):
            results[path.stem] = [json.loads(line) for line in path.read_text().splitlines()]
        return results

    return run
