"""Seeded inputs for the public kernels that no fill can give: graphs, meshes, sparse matrices.

Each function returns the files that one case in public/ names, and its sizes are that case's.
"""

import itertools
from pathlib import Path

import numpy as np

Files = dict[str, np.ndarray]


def bfs(random: np.random.Generator) -> Files:
    nodes = 1_000_000
    near = np.repeat(np.arange(nodes), random.integers(2, 5, nodes))
    far = random.integers(0, nodes, near.size)
    tails, heads = np.concatenate([near, far]), np.concatenate([far, near])
    degrees = np.bincount(tails)
    depth = np.full(nodes, -1)
    depth[0] = level = 0
    while (reached := heads[(depth[tails] == level) & (depth[heads] < 0)]).size:
        level += 1
        depth[reached] = level
    widest = np.bincount(depth[depth >= 0]).argmax()
    depth[depth > widest] = -1
    return {
        "g_graph_nodes.npy": np.stack([degrees.cumsum() - degrees, degrees], axis=1),
        "g_graph_edges.npy": heads[tails.argsort(kind="stable")],
        "g_graph_mask.npy": (depth == widest).astype(np.int8),
        "g_graph_visited.npy": (depth >= 0).astype(np.int8),
        "g_cost.npy": depth,
    }


def cfd(random: np.random.Generator) -> Files:
    cells = 232_704
    neighbours = (np.arange(cells) + random.integers(-2000, 2000, (4, cells))) % cells
    on_boundary = random.random(neighbours.shape) < 0.02
    neighbours[on_boundary] = random.integers(-2, 0, on_boundary.sum())
    free_stream = np.array([[1.4], [1.68], [0], [0], [3.508]])
    return {
        "elements_surrounding_elements.npy": neighbours,
        "variables.npy": free_stream + random.uniform(-0.1, 0.1, (5, cells)),
    }


def lavamd(_: np.random.Generator) -> Files:
    side, particles = 10, 100
    place = [("at", "<i4", 3), ("number", "<i4"), ("offset", "<i8")]
    box = np.dtype([*place, ("count", "<i4"), ("around", place, 26)], align=True)
    places = {
        (z, y, x): ((x, y, z), number, number * particles)
        for number, (z, y, x) in enumerate(np.ndindex(side, side, side))
    }
    boxes = np.zeros(len(places), box)
    for at, own in places.items():
        block = itertools.product(*(range(along - 1, along + 2) for along in at))
        around = [places[other] for other in block if other != at and other in places]
        boxes[own[1]] = (*own, len(around), around + [((0, 0, 0), 0, 0)] * (26 - len(around)))
    return {"d_box_gpu.bin": boxes}


def particlefilter(random: np.random.Generator) -> Files:
    weights = random.random(10_000)
    evenly = (np.arange(weights.size) + random.random()) / weights.size
    return {"CDF.npy": weights.cumsum() / weights.sum(), "u.npy": evenly}


def srad(random: np.random.Generator) -> Files:
    rows, columns = np.arange(502), np.arange(458)
    return {
        "d_iN.npy": np.maximum(rows - 1, 0),
        "d_iS.npy": np.minimum(rows + 1, rows[-1]),
        "d_jW.npy": np.maximum(columns - 1, 0),
        "d_jE.npy": np.minimum(columns + 1, columns[-1]),
        "d_I.npy": np.exp(random.random(rows.size * columns.size)),
    }


def streamcluster(random: np.random.Generator) -> Files:
    point = np.dtype([("weight", "<f4"), ("centre", "<i8"), ("cost", "<f4")], align=True)
    points = np.zeros(65_536, point)
    points["weight"] = 1
    points["centre"] = random.integers(0, 15, points.size)
    points["cost"] = random.normal(38, 2, points.size)  # to the nearest of 15 in 256 dimensions
    return {"p.bin": points}


def lbm(random: np.random.Generator) -> Files:
    at_rest = np.array([1 / 3] + [1 / 18] * 6 + [1 / 36] * 12 + [0], np.float32)
    grid = at_rest * (0.99 + 0.02 * random.random((154, 120, 128, 20), np.float32))
    flags = grid.view(np.uint32)[2:152, :, :120, 19]
    flags[...] = 1  # walls, around fluid whose end layers are driven
    flags[1:-1, 1:-1, 1:-1] = 0
    flags[[1, -2], 2:-2, 2:-2] = 2
    return {"srcGrid.npy": grid}


def jagged_diagonals(random: np.random.Generator) -> Files:
    rows, wave = 146_720, 32
    lengths = np.sort(random.integers(9, 42, rows // wave))[::-1]
    heights = np.array([wave * (lengths > column).sum() for column in range(lengths[0])])
    order = random.integers(9, 42, rows).argsort(kind="stable")
    owners = np.concatenate([order[:height] for height in heights])
    return {
        "d_data.npy": random.random(owners.size),
        "d_index.npy": (owners + random.integers(-1000, 1000, owners.size)) % rows,
        "d_perm.npy": order,
        "jds_ptr_int.npy": heights.cumsum() - heights,
        "sh_zcnt_int.npy": lengths,
    }


def tpacf(random: np.random.Generator) -> Files:
    points = np.abs(random.normal(size=(3, 101 * 487)))
    arcminutes = 10 ** (np.arange(21) / 5)
    return {
        "all_x_data.npy": points / np.linalg.norm(points, axis=0),
        "dev_binb.npy": np.cos(np.radians(arcminutes / 60)),
    }


def md(random: np.random.Generator) -> Files:
    """The 128 nearest atoms, sought in the cells around each."""
    atoms = random.uniform(0, 20, (36_864, 3))
    cells = (atoms // 4).astype(int)
    nearest = np.empty((len(atoms), 128), np.int32)
    for cell in np.ndindex(5, 5, 5):
        apart = np.abs(cells - cell).max(axis=1)
        own, around = np.flatnonzero(apart == 0), np.flatnonzero(apart <= 1)
        distances = (atoms[around] ** 2).sum(axis=1) - 2 * atoms[own] @ atoms[around].T
        nearest[own] = around[distances.argsort(axis=1)[:, 1:129]]
    return {"position.npy": np.pad(atoms, ((0, 0), (0, 1))), "neighList.npy": nearest.T}


def s3d(_: np.random.Generator) -> Files:
    return {"T.npy": np.full(64_000, 1000.0)}


def sort(_: np.random.Generator) -> Files:
    keys, groups = 8 << 20, 64
    starts = np.arange(16 * groups) * (keys // 16 // groups)
    return {"in.npy": np.arange(keys, dtype=np.uint32) % 16, "isums.npy": starts}


def compressed_rows(random: np.random.Generator) -> Files:
    size = 12_288
    filled = np.sort(random.choice(size * size, size * size // 100, replace=False))
    starts = np.searchsorted(filled, np.arange(size + 1) * size)
    return {"cols.npy": filled % size, "rowDelimiters.npy": starts}


GENERATORS = {
    "parboil/lbm": lbm,
    "parboil/spmv": jagged_diagonals,
    "parboil/tpacf": tpacf,
    "rodinia/bfs": bfs,
    "rodinia/cfd": cfd,
    "rodinia/lavamd": lavamd,
    "rodinia/particlefilter": particlefilter,
    "rodinia/srad": srad,
    "rodinia/streamcluster": streamcluster,
    "shoc/md": md,
    "shoc/s3d": s3d,
    "shoc/sort": sort,
    "shoc/spmv": compressed_rows,
}


def write_inputs(name: str, folder: Path) -> None:
    if name not in GENERATORS:
        return
    for file, array in GENERATORS[name](np.random.default_rng(0)).items():
        if file.endswith(".npy"):
            np.save(folder / file, array)
        else:
            array.tofile(folder / file)
