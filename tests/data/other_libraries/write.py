"""Usage: python write.py FOLDER ROWS TREES SEED. Needs catboost.

Writes a bundle for each way of growing. The files here have 40 rows, 3 trees and seed 1.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import catboost
import numpy as np

n_rows, n_trees, seed = map(int, sys.argv[2:])
rng = np.random.default_rng(seed)
X = rng.normal(size=(n_rows, 3)).round(2)
y = (2 * X[:, 0] + rng.normal(size=n_rows)).round(2)
PLAIN = {"bootstrap_type": "No", "random_strength": 0, "score_function": "L2"}


def nested(tree, depth=0, leaf=0):
    """A symmetric tree in the form of the others. Its first cut gives a leaf's lowest bit."""
    if depth == len(tree["splits"]):
        return {"value": tree["leaf_values"][leaf]}
    left, right = (nested(tree, depth + 1, leaf + (side << depth)) for side in (0, 1))
    return {"split": tree["splits"][depth], "left": left, "right": right}


def flat(root):
    nodes, rows = [root], []
    for node in nodes:
        if cut := node.get("split"):
            rows.append((cut["float_feature_index"], cut["border"], len(nodes), len(nodes) + 1, 0))
            nodes += [node["left"], node["right"]]
        else:
            rows.append((-1, 0, -1, -1, node["value"]))
    names = "feature", "threshold", "left", "right", "value"
    return dict(zip(names, zip(*rows, strict=True), strict=True))


for policy in ("Depthwise", "SymmetricTree"):
    model = catboost.CatBoostRegressor(
        n_trees, 0.5, 4, 3, grow_policy=policy, thread_count=1, allow_writing_files=False, **PLAIN
    ).fit(X, y, verbose=False)
    with TemporaryDirectory() as folder:
        model.save_model(f"{folder}/model.json", format="json")
        saved = json.loads(Path(folder, "model.json").read_text())
    bundle = {
        "format": "qrf-bundle",
        "version": 1,
        "kind": "booster",
        "library": f"CatBoost {catboost.__version__}",
        "conventions": dict.fromkeys(["features", "targets", "gradients"], "float32"),
        "settings": {"max_depth": 4, "learning_rate": 0.5, "l2_regularization": 3},
        "X": X.tolist(),
        "y": y.tolist(),
        "base": saved["scale_and_bias"][1][0],
        "bin_edges": [each["borders"] for each in saved["features_info"]["float_features"]],
        "trees": [*map(flat, saved.get("trees") or map(nested, saved["oblivious_trees"]))],
        "answers": {"predictions": model.predict(X).tolist()},
    }
    if policy == "SymmetricTree":
        reason = "one cut serves a whole level, and may leave a side empty"
        bundle["not_checked"] = {"search": reason, "legal cuts": reason}
    Path(sys.argv[1], f"catboost-{policy}.json").write_text(json.dumps(bundle) + "\n")
