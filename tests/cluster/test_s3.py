import json
import subprocess
import sys

import pytest
from toy_models import asked, toy_config, toy_questions


@pytest.mark.ray
def test_questions_images_cache_and_output_may_all_be_in_a_bucket(bucket, ray_env, tmp_path):
    store, credentials = bucket
    config = toy_config(tmp_path, method="vote")
    toy_questions(tmp_path, 4)
    for file in [*tmp_path.glob("*.png"), tmp_path / "questions.jsonl"]:
        store.pipe(f"runs/data/{file.name}", file.read_bytes())
        file.unlink()
    command = [sys.executable, "-m", "ray_jobs.cli", "answer", "s3://runs/data/questions.jsonl", "--config", config]
    for out in ("cold", "warm"):
        places = ["--out", f"s3://runs/{out}.jsonl", "--cache", "s3://runs/clues"]
        subprocess.run([*command, *places], env=ray_env | credentials, check=True, timeout=240)
        rows = map(json.loads, store.cat(f"runs/{out}.jsonl").splitlines())
        assert [row["prediction"] for row in rows] == ["red", "green", "blue", "red"]
        assert len(asked(tmp_path / "A.log")) == 4
