"""The selective scan in standard ONNX, in two forms that give the same result.

Both take a batch of 1. A "place" is a position in one direction's sequence. They gather what they
can inside their loops, where it stays in the cache and takes no memory.
"""

_START = """
        <plugin_version, plugin_namespace>
        (u, projections, step_weight, step_bias, decay_rate, skip) => (y) {
    n0 = Constant <value = int64[1] {0}> ()
    n1 = Constant <value = int64[1] {1}> ()
    n2 = Constant <value = int64[1] {2}> ()
    n3 = Constant <value = int64[1] {3}> ()
    n4 = Constant <value = int64[1] {4}> ()
    unit = Constant <value = float {1}> ()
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
    u_shape = Concat <axis = 0> (rest, D)
    u_listed = Reshape (u, u_shape)
    u_exact = Cast <to = 1> (u_listed)
    parts = Concat <axis = 0> (R, S, S)
    each = ReduceSum (parts)
    p_shape = Concat <axis = 0> (rest, each)
    p_listed = Reshape (projections, p_shape)
"""

# K pieces of T places each, and from them `places` (K, 1, T). Spare places come after the last.
_PIECES = """
    place_total = Mul (K, T)
    place_count = Squeeze (place_total, n0)
    counted = Range (zero, place_count, one)
    pieces_shape = Concat <axis = 0> (K, n1, T)
    places = Reshape (counted, pieces_shape)
    by_row = Min (places, final)
    column = Div (by_row, H)
    column_start = Mul (column, H)
    row = Sub (by_row, column_start)
    row_start = Mul (row, W)
    by_column = Add (row_start, column)
    onward = Concat <axis = 1> (by_row, by_column)
    reverse = Sub (final, onward)
    pixels = Concat <axis = 1> (onward, reverse)
    p_start = Mul (pixels, n4)
    p_indices = Add (p_start, direction)
"""

# From `biased` to `step_t`. It is spelt out because ONNX Runtime's Softplus is five times slower.
_SOFTPLUS = """
    magnitude = Abs (biased)
    negative = Neg (magnitude)
    small = Exp (negative)
    rounded = Add (small, unit)
    survived = Sub (rounded, unit)
    lost = Sub (small, survived)
    logarithm = Log (rounded)
    tail = Add (logarithm, lost)
    linear = Relu (biased)
    step_t = Add (linear, tail)
"""

# Each pixel's `place` (4, L) in each direction.
_PLACES = """
    pixel_count = Squeeze (L, n0)
    numbered = Range (zero, pixel_count, one)
    in_rows = Unsqueeze (numbered, n0)
    its_row = Div (in_rows, W)
    its_row_start = Mul (its_row, W)
    its_column = Sub (in_rows, its_row_start)
    its_column_start = Mul (its_column, H)
    in_columns = Add (its_column_start, its_row)
    place_onward = Concat <axis = 0> (in_rows, in_columns)
    place_reverse = Sub (final, place_onward)
    place = Concat <axis = 0> (place_onward, place_reverse)
"""

# From `read`, and each pixel's four rows of it in `slot`, to the result.
_END = """
    read_listed = Reshape (read, u_shape)
    placed = Gather (read_listed, slot)
    scanned = ReduceSum <keepdims = 0> (placed, n0)
    skips = ReduceSum (skip, n0)
    skipped = Mul (u_exact, skips)
    total = Add (scanned, skipped)
    shaped = Reshape (total, image_shape)
    y = CastLike (shaped, u)
}"""

_ADVANCE = """
    x = Gather (u_exact, pixel_t)
    drive_flat = Mul (step_t, x)
    drive = Unsqueeze (drive_flat, n2)
    interval = Unsqueeze (step_t, n2)
    exponent = Mul (interval, rate)
    decay = Exp (exponent)
    kept = Mul (decay, h)
    added = Mul (b_t, drive)
    h_next = Add (kept, added)
"""

# The pieces advance side by side: once from zero, to learn what each hands to the next, and again
# from the true starts. That is twice the arithmetic of one long loop in a small fraction of its
# steps, which is what a GPU needs. Sequences are (T, 4, K, channels), and states (4, K, S, D).
IN_LANES = (
    _START
    + """
    spacing = Constant <value = int64[1] {8}> ()
    sides = Add (H, W)
    spaced = Div (sides, spacing)
    K = Add (spaced, n1)
    full = Div (final, K)
    T = Add (full, n1)
"""
    + _PIECES
    + """
    pixel = Transpose <perm = [2, 1, 0]> (pixels)
    p_index = Transpose <perm = [2, 1, 0]> (p_indices)
    p_ordered = Gather (p_listed, p_index)
    p = Cast <to = 1> (p_ordered)
    delta, b_flat, c_flat = Split <axis = 3> (p, parts)
    weight = Transpose <perm = [0, 2, 1]> (step_weight)
    bias = Unsqueeze (step_bias, n1)
    b = Unsqueeze (b_flat, n4)
    c = Unsqueeze (c_flat, n3)
    rate_by_state = Transpose <perm = [0, 2, 1]> (decay_rate)
    rate = Unsqueeze (rate_by_state, n1)

    state_shape = Concat <axis = 0> (n4, K, S, D)
    empty = ConstantOfShape (state_shape)
    step_shape = Concat <axis = 0> (n4, K, D)
    no_time = ConstantOfShape (step_shape)
    ends, elapsed_flat, step = Scan <num_scan_inputs = 3,
            body = probe (h, clock, pixel_t, delta_t, b_t) => (h_next, clock_next, step_t) {
        weighted = MatMul (delta_t, weight)
        biased = Add (weighted, bias)
"""
    + _SOFTPLUS
    + _ADVANCE
    + """
        clock_next = Add (clock, step_t)
    }> (empty, no_time, pixel, delta, b)
    elapsed = Unsqueeze (elapsed_flat, n2)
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
                       body = advance (h, pixel_t, step_t, b_t, c_t) => (h_next, y_t) {
"""
    + _ADVANCE
    + """
        y_t = MatMul (c_t, h_next)
    }> (starts, pixel, step, b, c)
"""
    + _PLACES
    + """
    lane = Div (place, T)
    lane_start = Mul (lane, T)
    time = Sub (place, lane_start)
    time_start = Mul (time, n4)
    sequence = Add (time_start, direction)
    sequence_start = Mul (sequence, K)
    slot = Add (sequence_start, lane)
"""
    + _END
)

# One pass, place by place, which takes a CPU less time when the state is large. The four directions
# share each matrix product through block-diagonal B and C. The state is (S * 4, D).
IN_ORDER = (
    _START
    + """
    T = Constant <value = int64[1] {32}> ()
    full = Div (final, T)
    K = Add (full, n1)
"""
    + _PIECES
    + """
    pixel = Transpose <perm = [0, 2, 1]> (pixels)
    p_index = Transpose <perm = [0, 2, 1]> (p_indices)
    eye = Constant <value = float[4, 1, 4] {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}> ()
    wide = Mul (D, n4)
    wide_shape = Concat <axis = 0> (rest, wide)
    own_shape = Concat <axis = 0> (n4, S, n4)
    own_states = Expand (eye, own_shape)
    own = Flatten <axis = 1> (own_states)
    by_rank = Transpose <perm = [2, 0, 1]> (step_weight)
    spread = Unsqueeze (by_rank, n1)
    diagonal = Transpose <perm = [0, 2, 1]> (eye)
    blocks = Mul (spread, diagonal)
    weight = Reshape (blocks, wide_shape)
    bias = Reshape (step_bias, wide_shape)
    by_state = Transpose <perm = [2, 0, 1]> (decay_rate)
    rate = Reshape (by_state, wide_shape)
    row_shape = Concat <axis = 0> (T, n1, rest)
    rows_shape = Concat <axis = 0> (T, rest, D)
    wide_parts = Mul (parts, n4)
    tall = Mul (S, n4)
    state_shape = Concat <axis = 0> (tall, D)
    empty = ConstantOfShape (state_shape)
    done, read = Scan <num_scan_inputs = 2, body = piece (h, pixel_t, p_t) => (h_next, y_t) {
        p_ordered = Gather (p_listed, p_t)
        p = Cast <to = 1> (p_ordered)
        interleaved = Transpose <perm = [0, 2, 1]> (p)
        p_row = Reshape (interleaved, row_shape)
        delta, b_row, c_row = Split <axis = 2> (p_row, wide_parts)
        b = Mul (b_row, own)
        c = Mul (c_row, own)
        weighted = MatMul (delta, weight)
        biased = Add (weighted, bias)
"""
    + _SOFTPLUS
    + """
        x = Gather (u_exact, pixel_t)
        step = Reshape (step_t, rows_shape)
        drive = Mul (step, x)
        exponent = Mul (step_t, rate)
        decay_wide = Exp (exponent)
        decay = Reshape (decay_wide, rows_shape)
        h_next, y_t = Scan <num_scan_inputs = 4,
                            body = advance (g, decay_i, drive_i, b_i, c_i) => (g_next, y_i) {
            kept = Mul (decay_i, g)
            g_next = Gemm <transA = 1> (b_i, drive_i, kept)
            y_i = MatMul (c_i, g_next)
        }> (h, decay, drive, b, c)
    }> (empty, pixel, p_index)
"""
    + _PLACES
    + """
    place_start = Mul (place, n4)
    slot = Add (place_start, direction)
"""
    + _END
)
