"""Fit the table in colavision/coordinator/wording_prior.json.

Usage: fit_wording_prior.py aokvqa_v1p0_train.json PHOTOS. Questions about the COCO photos in the folder PHOTOS are left
out, since those photos are used to calibrate and to measure.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import fsspec
import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.feature_extraction import DictVectorizer

from colavision.coordinator.wording_prior import TABLE, features

FEWEST_USES, PENALTY, SMALLEST_WEIGHT = 4, 2.0, 0.05

source, photos = sys.argv[1:]
held_out = {int(photo.stem) for photo in Path(photos).glob("*.jpg")}
with fsspec.open(source, compression="infer") as file:
    rows = [row for row in json.load(file) if row["image_id"] not in held_out]
choices = [features(choice) for row in rows for choice in row["choices"]]
uses = Counter(feature for choice in choices for feature in choice)
vectorizer = DictVectorizer()
counts = vectorizer.fit_transform(Counter(it for it in choice if uses[it] >= FEWEST_USES) for choice in choices)
right = np.eye(4)[[row["correct_choice_idx"] for row in rows]]


def loss_and_gradient(weights):
    logs = log_softmax((counts @ weights).reshape(right.shape), 1)
    gradient = counts.T @ (np.exp(logs) - right).ravel() + PENALTY * weights
    return PENALTY / 2 * weights @ weights - (logs * right).sum(), gradient


fitted = minimize(loss_and_gradient, np.zeros(counts.shape[1]), jac=True, method="L-BFGS-B").x
pairs = zip(vectorizer.feature_names_, fitted.round(2).tolist(), strict=True)
table = {feature: weight for feature, weight in pairs if abs(weight) >= SMALLEST_WEIGHT}
TABLE.write_text(json.dumps(table, separators=(",", ":")) + "\n")
print(f"{len(table):,} weights from {len(rows):,} questions")
