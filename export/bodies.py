"""What `SelectiveScan` and `FlowWarp` mean, in standard ONNX, for runtimes without our plugins."""

from __future__ import annotations

import onnx

OPSET = 20
DOMAIN = "ofr"
# TensorRT prefers a plugin to the body only if the node has both.
PLUGIN = {"plugin_version": "1", "plugin_namespace": DOMAIN}

_HEADER = f'<domain: "{DOMAIN}", opset_import: ["" : {OPSET}]>'
_NUMBERS = "".join(f"n{n} = Constant <value = int64[1] {{{n}}}> ()\n" for n in (0, 1, 2, 3, 4, 8))

_WARP = """
FlowWarp <mode, padding_mode, plugin_version, plugin_namespace> (image, flow) => (warped) {
    NUMBERS
    zero = Constant <value = float {0}> ()
    one = Constant <value = float {1}> ()
    two = Constant <value = float {2}> ()
    sides = Shape <start = 2> (flow)
    extent = Cast <to = 1> (sides)
    tall, wide = Split <num_outputs = 2> (extent)
    height = Squeeze (tall, n0)
    width = Squeeze (wide, n0)
    across, down = Split <axis = 1, num_outputs = 2> (flow)
    columns = Range (zero, width, one)
    row_numbers = Range (zero, height, one)
    rows = Unsqueeze (row_numbers, n1)
    last_column = Sub (width, one)
    last_row = Sub (height, one)
    x_scale = Div (two, last_column)
    y_scale = Div (two, last_row)
    x = Add (across, columns)
    y = Add (down, rows)
    x_scaled = Mul (x, x_scale)
    y_scaled = Mul (y, y_scale)
    scaled = Concat <axis = 1> (x_scaled, y_scaled)
    centred = Sub (scaled, one)
    grid = Transpose <perm = [0, 2, 3, 1]> (centred)
    exact = Cast <to = 1> (image)
    sampled = GridSample <align_corners = 1, mode: string = @mode,
                          padding_mode: string = @padding_mode> (exact, grid)
    warped = CastLike (sampled, image)
}"""

# Each direction's sequence is cut into K lanes of T positions, which advance side by side: once
# from zero, to learn what each lane hands to the next, and again from the true starts. That is
# twice the arithmetic of one long loop in a small fraction of its steps, which a CPU does not mind
# and a GPU needs. Sequences are (T, 4, K, channels), and states (4, K, S, D). The batch is 1.
_ADVANCE = """
    exponent = Mul (step_t, rate)
    decay = Exp (exponent)
    kept = Mul (decay, h)
    added = Mul (b_t, drive_t)
    h_next = Add (kept, added)
"""
_SCAN = """
SelectiveScan <plugin_version, plugin_namespace>
        (u, projections, step_weight, step_bias, decay_rate, skip) => (y) {
    NUMBERS
    zero = Constant <value = int64 {0}> ()
    one = Constant <value = int64 {1}> ()
    rest = Constant <value = int64[1] {-1}> ()
    direction = Constant <value = int64[4, 1] {0, 1, 2, 3}> ()
    image_shape = Shape (u)
    batch, H, W, unused = Split <num_outputs = 4> (image_shape)
    D = Shape <start = 1> (step_bias)
    R = Shape <start = 2> (step_weight)
    S = Shape <start = 2> (decay_rate)
    L = Mul (H, W)
    final = Sub (L, n1)
    sides = Add (H, W)
    eighth = Div (sides, n8)
    K = Add (eighth, n1)
    full = Div (final, K)
    T = Add (full, n1)

    # The pixel at each place of each sequence. Spare places at the end repeat the last pixel.
    places = Mul (K, T)
    place_count = Squeeze (places, n0)
    counted = Range (zero, place_count, one)
    lanes_shape = Concat <axis = 0> (K, n1, T)
    lanes = Reshape (counted, lanes_shape)
    abreast = Transpose <perm = [2, 1, 0]> (lanes)
    by_row = Min (abreast, final)
    column = Div (by_row, H)
    column_start = Mul (column, H)
    row = Sub (by_row, column_start)
    row_start = Mul (row, W)
    by_column = Add (row_start, column)
    onward = Concat <axis = 1> (by_row, by_column)
    reverse = Sub (final, onward)
    pixel = Concat <axis = 1> (onward, reverse)

    u_shape = Concat <axis = 0> (rest, D)
    u_listed = Reshape (u, u_shape)
    u_exact = Cast <to = 1> (u_listed)
    x = Gather (u_exact, pixel)
    parts = Concat <axis = 0> (R, S, S)
    both = Add (S, S)
    each = Add (R, both)
    p_shape = Concat <axis = 0> (rest, each)
    p_listed = Reshape (projections, p_shape)
    p_start = Mul (pixel, n4)
    p_index = Add (p_start, direction)
    p_ordered = Gather (p_listed, p_index)
    p = Cast <to = 1> (p_ordered)
    delta, b_flat, c_flat = Split <axis = 3> (p, parts)
    weight = Transpose <perm = [0, 2, 1]> (step_weight)
    bias = Unsqueeze (step_bias, n1)
    weighted = MatMul (delta, weight)
    biased = Add (weighted, bias)
    # Softplus, spelt out because ONNX Runtime's own takes five times as long.
    unit = Constant <value = float {1}> ()
    magnitude = Abs (biased)
    negative = Neg (magnitude)
    small = Exp (negative)
    rounded = Add (small, unit)
    survived = Sub (rounded, unit)
    lost = Sub (small, survived)
    logarithm = Log (rounded)
    tail = Add (logarithm, lost)
    linear = Relu (biased)
    step_flat = Add (linear, tail)
    drive_flat = Mul (step_flat, x)
    step = Unsqueeze (step_flat, n3)
    drive = Unsqueeze (drive_flat, n3)
    b = Unsqueeze (b_flat, n4)
    c = Unsqueeze (c_flat, n3)
    rate_by_state = Transpose <perm = [0, 2, 1]> (decay_rate)
    rate = Unsqueeze (rate_by_state, n1)

    state_shape = Concat <axis = 0> (n4, K, S, D)
    empty = ConstantOfShape (state_shape)
    ends = Scan <num_scan_inputs = 3, body = probe (h, step_t, drive_t, b_t) => (h_next) {
        ADVANCE
    }> (empty, step, drive, b)
    elapsed = ReduceSum <keepdims = 0> (step, n0)
    lane_exponent = Mul (elapsed, rate)
    lane_decay = Exp (lane_exponent)
    first_shape = Concat <axis = 0> (n4, S, D)
    first = ConstantOfShape (first_shape)
    after, starts = Scan <num_scan_inputs = 2, scan_input_axes = [1, 1], scan_output_axes = [1],
                          body = hand_over (given, decay_k, end_k) => (handed, start) {
        start = Identity (given)
        left = Mul (decay_k, given)
        handed = Add (left, end_k)
    }> (first, lane_decay, ends)
    done, read = Scan <num_scan_inputs = 4,
                       body = advance (h, step_t, drive_t, b_t, c_t) => (h_next, y_t) {
        ADVANCE
        y_t = MatMul (c_t, h_next)
    }> (starts, step, drive, b, c)

    # Each pixel's place in each sequence.
    pixel_count = Squeeze (L, n0)
    pixels = Range (zero, pixel_count, one)
    in_rows = Unsqueeze (pixels, n0)
    its_row = Div (in_rows, W)
    its_row_start = Mul (its_row, W)
    its_column = Sub (in_rows, its_row_start)
    its_column_start = Mul (its_column, H)
    in_columns = Add (its_column_start, its_row)
    place_onward = Concat <axis = 0> (in_rows, in_columns)
    place_reverse = Sub (final, place_onward)
    place = Concat <axis = 0> (place_onward, place_reverse)
    lane = Div (place, T)
    lane_start = Mul (lane, T)
    time = Sub (place, lane_start)
    time_start = Mul (time, n4)
    sequence = Add (time_start, direction)
    sequence_start = Mul (sequence, K)
    slot = Add (sequence_start, lane)
    read_listed = Reshape (read, u_shape)
    placed = Gather (read_listed, slot)
    scanned = ReduceSum <keepdims = 0> (placed, n0)
    skips = ReduceSum (skip, n0)
    skipped = Mul (u_exact, skips)
    total = Add (scanned, skipped)
    shaped = Reshape (total, image_shape)
    y = CastLike (shaped, u)
}"""


def add_bodies(model: onnx.ModelProto) -> None:
    """Give the model a local function for each of our operators that it uses."""
    used = {node.op_type for node in model.graph.node if node.domain == DOMAIN}
    for name, text in [("FlowWarp", _WARP), ("SelectiveScan", _SCAN)]:
        if name in used:
            source = text.replace("NUMBERS", _NUMBERS).replace("ADVANCE", _ADVANCE)
            model.functions.append(onnx.parser.parse_function(_HEADER + source))
