import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from msr_batch.crops.cutting import Cropping, Look, cover, covered_cells
from msr_batch.crops.framing import frame, with_room
from msr_batch.crops.packing import pack
from msr_batch.detections import boxes
from msr_batch.grid import Rect, SliceGrid
from msr_batch.scorers.ranking import Ranking, histogram

GRID = SliceGrid((640, 640), 128)


def crops_for(selected, stride, margin):
    cells = Rect(0, 0, *selected.shape[::-1])
    return cover(
        selected,
        cells,
        stride,
        Cropping(margin, 16 if margin % 32 else 32),
        GRID,
        0,
        np.array(cells.scale(stride)[2:]),
    )


@given(
    st.integers(0, 999),
    st.sampled_from([16, 32]),
    st.sampled_from([0, 16, 32, 48, 64, 256, 640]),
    st.floats(0, 0.3),
)
def test_every_selected_cell_is_packed_once_in_phase_and_with_no_overlap(seed, stride, margin, share):
    selected = np.random.default_rng(seed).random((50, 70)) < share**2
    crops = crops_for(selected, stride, margin)
    assert covered_cells(crops["core"], Rect(0, 0, 70, 50), (stride, stride))[selected].all()
    glances = crops[crops["look"] == Look.GLANCE]
    assert (boxes.room(glances["core"], glances["rect"]) >= margin).all()

    packed = []
    for canvas in pack(crops, GRID.size_xy):
        painted = np.zeros((640, 640), int)
        for rect, (x, y) in zip(canvas["rect"], canvas["at"], strict=True):
            painted[y : y + rect[3] - rect[1], x : x + rect[2] - rect[0]] += 1
        assert painted.max() == 1 and painted.sum() == boxes.area(canvas["rect"]).sum()
        assert not ((canvas["at"] - canvas["rect"][:, :2]) % (16 if margin % 32 else 32)).any()
        packed += canvas["rect"].tolist()
    assert sorted(packed) == sorted(crops["rect"].tolist())


@given(st.integers(0, 999), st.integers(20, 300))
def test_a_likely_object_is_framed_once_whole_and_closely(seed, size):
    centre, cells = np.random.default_rng(seed).uniform(300, 900, 2), Rect(0, 0, 40, 40)
    y, x = (np.mgrid[cells.yx] + 0.5) * 32
    scores = 6 - (np.square(x - centre[0]) + np.square(y - centre[1])) / 200
    sizes, extent = np.full(scores.shape, size), np.array([1280, 1280])
    [crop] = frame(scores > -5, scores, sizes, cells, 32, Cropping(32, 16), GRID, 0, extent)
    room = boxes.room(np.tile(centre, 2) + size / 2 * boxes.OUTWARD, crop["rect"])
    assert room.min() > 0 and room.max() < max(size / 4 + 12, 60)
    assert boxes.holds(crop["core"], centre) and not (crop["rect"] % 16).any()


def test_only_a_cell_whose_object_would_overflow_its_crop_brings_its_neighbours():
    selected, sizes = np.zeros((9, 9), bool), np.full((9, 9), 80)
    selected[2, 2] = selected[6, 6] = True
    sizes[2, 2] = 40
    expected = selected.copy()
    expected[5:8, 5:8] = True
    assert (with_room(selected, sizes, 16, 16) == expected).all()


def test_canvases_are_well_filled():
    crops = crops_for(np.random.default_rng(0).random((300, 300)) < 0.02, 32, 64)
    crops = crops[crops["look"] == Look.GLANCE]
    assert boxes.area(crops["rect"]).sum() / 640**2 / len(list(pack(crops, GRID.size_xy))) >= 0.85


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([64, 250, 640]), st.floats(0, 0.5))
def test_slices_start_in_phase_and_their_cores_share_out_the_scene(width, height, size, overlap):
    grid, extent = SliceGrid((size, size), int(size * overlap)), np.array([width, height])
    index = np.indices(grid.count_xy(extent)).reshape(2, -1).T
    rects, cores = grid.rects(index), grid.cores(index, extent)
    assert not (rects[:, :2] % 32).any()
    assert (boxes.room(cores, rects) >= 0).all() and boxes.area(cores).sum() == width * height
    assert (grid.owner_xy(boxes.centres(cores), extent) == index).all()


@given(st.integers(0, 999), st.floats(0.01, 0.99))
def test_a_budget_takes_the_best_windows_of_the_whole_job(seed, budget):
    rng = np.random.default_rng(seed)
    tiles = [rng.normal(level, 1, 200).astype(np.float16) for level in (-3, 0, 5)]
    tiles[0][:50] = np.nan
    scores = np.concatenate(tiles)[50:]
    threshold = Ranking.of(sum(map(histogram, tiles))).threshold(budget)
    assert (scores >= threshold).mean() <= budget + 1e-9
    assert (scores >= scores[scores < threshold].max()).mean() > budget
