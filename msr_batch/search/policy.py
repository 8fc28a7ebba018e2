"""The numbers that steer a search. They were chosen on the benchmark scenes, and in replays of them."""

SMALLEST_JOB = 48  # slices; with fewer, the rounds cost more than any shortcut saves

# The plan. Costs are in milliseconds of one core.
USUAL_MS = 100  # a slice, where no plan has counted or timed it
READING = 2.5  # a slice's pixels
SAMPLED_PLACES = 8  # slices with objects
ROUNDS, COPYING = 1500, 3500  # waiting for a search's rounds, and making and compiling a fast copy
EXPORTING = 7000  # a PyTorch model to ONNX
PER_OBJECT, MOST_OBJECTS = 0.1, 1e6  # merging in the client, which holds every box
OBJECTS_IN_SECTION, CROWDING_SAMPLE = 150_000, 64  # and the slices that show if there are many more
COPY_GAINS = {"int8": 2.9, "bfloat16": 1.7, "float16": 1.4}
LEAST_COPY_GAIN = 1.3  # as timed on this processor
OVERLAPS = (32, 64, 96)
SIZE_PER_OVERLAP = 8  # the side of a large object, over the least overlap
SHARE_OF_WINDOWS = 0.35  # that a per-window detector needs
LARGE_INPUT_GAIN = 1.08
FINE_LOSS = 0.005  # a goal that allows less gets neither int8 nor a thin overlap
SEARCH_FACTOR = 6  # a selection's cost over that of tight crops of the objects, until crops start to overlap
CLUTTER = 0.08  # of each slice, in crops that hold nothing
# A shortcut must cost less than this share of the safer way. With several classes, one may be rare.
WORTH_COVERING, WORTH_SELECTING, WORTH_SELECTING_CLASSES = 0.92, 0.8, 0.65
WORTH_PACKING = 0.8  # packing wastes some canvas, and calls for second looks

# Trials of a fast copy and of a thin overlap, on the audit's richest slices
CALIBRATION_SLICES, CALIBRATION_OBJECTS, TRIAL_SLICES = 6, 10, 12
TRIAL_LOSS, TRIAL_DROP = 0.02, 0.1  # a share of the objects, and log odds
USUAL_DROP = 0.4  # log odds, where no pair of boxes has shown it

# Unfamiliar places: shares of the slices that are run whole, and the objects that call for their neighbours
UNFAMILIAR, SALIENT, FEWEST_PROBED, SURPRISES = 0.008, 0.004, 4, 3

# The pilot
FIRST_WAVE, LARGEST_PILOT = 64, 0.2  # slices, and a share of them
ENOUGH_OBJECTS, ENOUGH_PLACES, FEWEST_OBJECTS = 40, 12, 30
TRIAL_OBJECTS, TRIAL_CHANGES = 200, 0.04  # that are packed to try a margin, and the share that may change

# The fits. A longer one needs more objects to learn from, and more slices to repay it.
FIRST_STEPS = 300
FEWEST_STEPS, STEPS_PER_OBJECT, STEPS_PER_SLICE, MOST_STEPS = 500, 0.05, 0.55, 3000
# Milliseconds of one core: for a step with its share of the reading, and for 512 x 512 px at a network's beta
STEP_MS, READING_MS, TURN_MS = 5.5, 2.0, 3.8
# The first fit scores this many pixels at its beta, and its best windows fill these many canvases.
MINED_PIXELS, MINED_CANVASES, MINED_SHARE = 128e6, 110, 0.07
# Networks for several sizes score alike at these shares of a sample. A larger object fills more windows.
LEVEL_SLICES, FINEST_LEVEL, COARSER_LEVEL = 64, 0.02, 0.05
WINDOWS_PER_OBJECT = 2  # that any search takes
SHORTFALL = 1.5  # a box under `min_score` counts as this power of its share of it
# A profile no longer fits if this share of the audit's objects rank low: outside the best 3% of the
# windows, and outside ten times as many windows as there are objects.
STRANGERS, LOW_RANK, LOW_FACTOR = 0.25, 0.03, 10

# Widening
GROWTH = (1.3, 1.5, 1.75, 2.0)
CAUTION = 0.25  # standard deviations by which the forecast must meet the target
WIDE = 0.4  # of the windows; a search that needs more takes them all
# An object in a crop's margin nearly always gives a hint, so a window there must rank this much higher.
MARGIN_LAG = 4

# The audit
FEWEST_AUDITED = 4
SMALLEST_AUDIT = 0.036  # of the slices; it all but surely meets one of any 100 places
LARGEST_AUDIT = 0.5  # past this, scanning everything is about as quick, and exact
LARGEST_BUDGET_AUDIT = 0.1
LIKELY_CLUSTER = 1.5  # skipped objects that share a slice
TOLERATED = 0.045  # without --confidence, the loss to rule out, or 2.5 times the allowed one if that is more
PATIENCE = 4  # an audit that has grown this much is believed, however unclear
SPARED = 0.6  # of the allowed misses, which a widening after an audit aims to leave
DEEP = 0.25  # of the windows; a miss that ranks below these is no ordinary tail of the scorer
CLEARLY = 2.33  # standard deviations
GAINS_ALLOWED = 0.01
LEAN, LARGEST_LIFT = 0.7, 0.16  # standard errors and log odds, in correcting the search's scores
WORTH_LIFTING = 0.2  # of the allowed misses
CLASS_LOSS = 0.05
