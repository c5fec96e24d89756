"""PointNet's Triton kernels. `fused.py` launches them.

Tensors are contiguous, and widths are powers of two from 16 up. Counts of clouds and points are free, and
no kernel is specialised on them: the program that was checked on one size is the one that runs on all.
"""

# mypy: allow-untyped-defs

import triton
import triton.language as tl


@triton.jit
def _places(rows, WIDTH: tl.constexpr):
    return rows.to(tl.int64)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit
def _matrix(pointer, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    return tl.load(pointer + _places(tl.arange(0, HEIGHT), WIDTH))


@triton.jit
def _rows(pointer, rows, count, WIDTH: tl.constexpr):
    return tl.load(pointer + _places(rows, WIDTH), mask=(rows < count)[:, None], other=0.0)


@triton.jit
def _store_rows(pointer, block, rows, count):
    tl.store(pointer + _places(rows, block.shape[1]), block, mask=(rows < count)[:, None])


@triton.jit
def _rectified(block, matrix, bias):
    return tl.maximum(tl.dot(block, tl.trans(matrix)) + bias[None, :], 0.0).to(block.dtype)


@triton.jit
def _narrow_rows(pointer, rows, count, channels, WIDTH: tl.constexpr):
    """Rows that are stored `channels` wide, filled up with zeros."""
    columns = tl.arange(0, WIDTH)[None, :]
    real = (rows < count)[:, None] & (columns < channels)
    return tl.load(pointer + rows.to(tl.int64)[:, None] * channels + columns, mask=real, other=0.0)


@triton.jit(do_not_specialize=["count", "channels"])
def narrow_layers(x, weights, biases, y, count, channels, WIDTHS: tl.constexpr, ROWS: tl.constexpr):
    """All of them in turn, with nothing written in between."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    block = _narrow_rows(x, rows, count, channels, WIDTHS[0]).to(y.dtype.element_ty)
    for layer in tl.static_range(len(weights)):
        matrix = _matrix(weights[layer], WIDTHS[layer + 1], WIDTHS[layer])
        block = _rectified(block, matrix, tl.load(biases[layer] + tl.arange(0, WIDTHS[layer + 1])))
    _store_rows(y, block, rows, count)


@triton.jit(do_not_specialize=["count", "channels"])
def layer_and_sums(
    x, weight, bias, y, sums, grams, count, channels, IN: tl.constexpr, OUT: tl.constexpr, ROWS: tl.constexpr
):
    """One layer, and each program's share of `y.sum(0)` and `y.T @ y`. No atomics, so that runs repeat.

    Without a weight, `y` is the network's input, rounded and widened.
    """
    program, outputs = tl.program_id(0), tl.arange(0, OUT)
    if weight is not None:
        matrix, offset = _matrix(weight, OUT, IN).to(y.dtype.element_ty), tl.load(bias + outputs)
    total, gram = tl.zeros((ROWS, OUT), tl.float32), tl.zeros((OUT, OUT), tl.float32)
    for start in range(program * ROWS, count, tl.num_programs(0) * ROWS):
        rows = start + tl.arange(0, ROWS)
        if weight is None:
            block = _narrow_rows(x, rows, count, channels, OUT).to(y.dtype.element_ty)
        else:
            block = _rectified(_rows(x, rows, count, IN), matrix, offset)
            block = tl.where((rows < count)[:, None], block, tl.zeros_like(block))
        _store_rows(y, block, rows, count)
        total += block.to(tl.float32)
        gram = tl.dot(tl.trans(block), block, gram)
    tl.store(sums + program * OUT + outputs, tl.sum(total, 0))
    tl.store(grams + _places(program * OUT + outputs, OUT), gram)


@triton.jit(do_not_specialize=["count", "shares"])
def moments_of_sums(sums, grams, mean, covariance, count, shares, WIDTH: tl.constexpr, SHARES: tl.constexpr):
    """One channel's mean and row of the covariance, from the shares that `layer_and_sums` left."""
    channel, channels = tl.program_id(0), tl.arange(0, WIDTH)
    total, gram = tl.zeros((SHARES, WIDTH), tl.float32), tl.zeros((SHARES, WIDTH), tl.float32)
    for start in range(0, shares, SHARES):
        some = start + tl.arange(0, SHARES)
        total += _rows(sums, some, shares, WIDTH)
        gram += _rows(grams, some * WIDTH + channel, shares * WIDTH, WIDTH)
    means = tl.sum(total, 0) / count
    own = tl.sum(tl.where(channels == channel, means, 0.0), 0)
    tl.store(mean + channel, own)
    tl.store(covariance + channel * WIDTH + channels, tl.sum(gram, 0) / count - own * means)


@triton.jit
def _output_moments(matrix, mean, covariance):
    """The mean and variance of each output of a linear map; and `matrix @ covariance`."""
    centre = tl.load(mean + tl.arange(0, matrix.shape[1]))
    spread = tl.dot(matrix, _matrix(covariance, matrix.shape[1], matrix.shape[1]), input_precision="ieee")
    return tl.sum(matrix * centre[None, :], 1), tl.maximum(tl.sum(spread * matrix, 1), 0.0), spread


@triton.jit(do_not_specialize=["channels"])
def fold_norm(
    weight, gain, bias, running_mean, running_variance, mean, covariance, folded, shift,
    channels, unbiasing, momentum, eps, IN: tl.constexpr, FEATURES: tl.constexpr,
):  # fmt: skip
    """Folds a batch norm into some rows of a weight. Given the input's moments, it is in training."""
    features = tl.program_id(0) * FEATURES + tl.arange(0, FEATURES)
    matrix = _narrow_rows(weight, features, tl.num_programs(0) * FEATURES, channels, IN)
    centre, variance = tl.load(running_mean + features), tl.load(running_variance + features)
    if mean is not None:
        found_centre, found_variance, _ = _output_moments(matrix, mean, covariance)
        tl.debug_barrier()  # Several threads read each statistic, and one of them writes it.
        tl.store(running_mean + features, centre + momentum * (found_centre - centre))
        tl.store(running_variance + features, variance + momentum * (found_variance * unbiasing - variance))
        centre, variance = found_centre, found_variance
    scale = tl.load(gain + features) * tl.rsqrt(variance + eps)
    tl.store(folded + _places(features, IN), (matrix * scale[:, None]).to(folded.dtype.element_ty))
    tl.store(shift + features, tl.load(bias + features) - centre * scale)


@triton.jit(do_not_specialize=["channels"])
def fold_norm_backward(
    weight, gain, mean, covariance, d_folded, d_shift, d_weight, d_gain, d_moments,
    channels, eps, IN: tl.constexpr, FEATURES: tl.constexpr,
):  # fmt: skip
    """`d_moments` gets each program's share of the covariance's gradient, with the mean's as a last row."""
    program, inputs = tl.program_id(0), tl.arange(0, IN)
    features = program * FEATURES + tl.arange(0, FEATURES)
    matrix = _narrow_rows(weight, features, tl.num_programs(0) * FEATURES, channels, IN)
    centre, variance, spread = _output_moments(matrix, mean, covariance)
    d_matrix, d_offset = tl.load(d_folded + _places(features, IN)), tl.load(d_shift + features)
    inverse = tl.rsqrt(variance + eps)
    scale, d_scale = tl.load(gain + features) * inverse, tl.sum(d_matrix * matrix, 1) - d_offset * centre
    d_centre, d_variance = (-d_offset * scale)[:, None], (-0.5 * d_scale * scale * inverse * inverse)[:, None]
    total = d_matrix * scale[:, None] + d_centre * tl.load(mean + inputs)[None, :] + 2 * d_variance * spread
    columns = inputs[None, :]
    tl.store(d_weight + features[:, None] * channels + columns, total, mask=columns < channels)
    tl.store(d_gain + features, d_scale * inverse)
    share = d_moments + program * (IN + 1) * IN
    tl.store(
        share + _places(inputs, IN), tl.dot(tl.trans(matrix * d_variance), matrix, input_precision="ieee")
    )
    tl.store(share + IN * IN + inputs, tl.sum(matrix * d_centre, 0))


@triton.jit(do_not_specialize=["count"])
def layer_backward(
    x, weight, y, mean, d_y, d_mean, d_covariance, d_x, d_parameters, count,
    IN: tl.constexpr, OUT: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    """`d_parameters` gets each program's share of the weight's gradient, and then of the bias's.

    Through the moments, a row of `y` also gets `(d_mean + 2 * (y - mean) @ d_covariance) / count`,
    where `d_covariance` must be symmetric.
    """
    program, outputs = tl.program_id(0), tl.arange(0, OUT)
    matrix = _matrix(weight, OUT, IN).to(y.dtype.element_ty)
    through_covariance = (_matrix(d_covariance, OUT, OUT) * (2 / count)).to(y.dtype.element_ty)
    centre, through_mean = tl.load(mean + outputs)[None, :], tl.load(d_mean + outputs)[None, :] / count
    d_bias, d_weight = tl.zeros((ROWS, OUT), tl.float32), tl.zeros((OUT, IN), tl.float32)
    for start in range(program * ROWS, count, tl.num_programs(0) * ROWS):
        rows = start + tl.arange(0, ROWS)
        block = _rows(y, rows, count, OUT)
        gradient = tl.dot((block - centre).to(block.dtype), through_covariance) + through_mean
        # Rows past the end were read as zero, so the ReLU masks them too.
        gradient = tl.where(block > 0, gradient + _rows(d_y, rows, count, OUT), 0.0).to(block.dtype)
        if d_x is not None:
            _store_rows(d_x, tl.dot(gradient, matrix).to(block.dtype), rows, count)
        d_bias += gradient.to(tl.float32)
        d_weight = tl.dot(tl.trans(gradient), _rows(x, rows, count, IN), d_weight)
    share = d_parameters + program * OUT * (IN + 1)
    tl.store(share + _places(outputs, IN), d_weight)
    tl.store(share + OUT * IN + outputs, tl.sum(d_bias, 0))


@triton.jit(do_not_specialize=["points"])
def multiply_and_max(
    x, weight, tops, argmax, points,
    IN: tl.constexpr, OUT: tl.constexpr, FEATURES: tl.constexpr, POINTS: tl.constexpr,
):  # fmt: skip
    """Some features' maxima over one cloud, and unless `argmax` is None, the points that hold them."""
    cloud, part = tl.program_id(0) // (OUT // FEATURES), tl.program_id(0) % (OUT // FEATURES)
    features, within = part * FEATURES + tl.arange(0, FEATURES), tl.arange(0, POINTS)
    matrix, first = tl.load(weight + _places(features, IN)), cloud.to(tl.int64) * points
    best, best_start = tl.full((FEATURES,), -float("inf"), tl.float32), tl.zeros((FEATURES,), tl.int32)
    for start in range(0, points, POINTS):
        # Past the end the last point is repeated, which changes no maximum.
        block = tl.load(x + _places(first + tl.minimum(start + within, points - 1), IN))
        products = tl.dot(matrix, tl.trans(block))
        if argmax is not None:  # A product's last bits give way to its place, and one reduction finds both.
            bits = (products.to(tl.int32, bitcast=True) & -POINTS) | within[None, :]
            products = bits.to(tl.float32, bitcast=True)
        top = tl.max(products, 1)
        best_start, best = tl.where(top > best, start, best_start), tl.maximum(best, top)
    places = cloud.to(tl.int64) * OUT + features
    tl.store(tops + places, best)
    if argmax is not None:
        holder = best_start + (best.to(tl.int32, bitcast=True) & (POINTS - 1))
        tl.store(argmax + places, tl.minimum(holder, points - 1))


@triton.jit(do_not_specialize=["points"])
def max_backward_to_points(
    d_tops, argmax, order, weight, d_x, points,
    IN: tl.constexpr, OUT: tl.constexpr, FEATURES: tl.constexpr, POINTS: tl.constexpr,
):  # fmt: skip
    """A scatter, done as a product with a mostly empty matrix: tensor cores beat atomics, and repeat.

    Each cloud's `argmax` ascend, and `order` names their features, so some points' features are one run.
    """
    parts = tl.cdiv(points, POINTS)
    cloud, first = (tl.program_id(0) // parts).to(tl.int64), tl.program_id(0) % parts * POINTS
    mine, every = first + tl.arange(0, POINTS), tl.load(argmax + cloud * OUT + tl.arange(0, OUT))
    begin, end = tl.sum((every < first).to(tl.int32), 0), tl.sum((every < first + POINTS).to(tl.int32), 0)
    total = tl.zeros((POINTS, IN), tl.float32)
    for start in range(begin, end, FEATURES):
        run = start + tl.arange(0, FEATURES)
        features = tl.load(order + cloud * OUT + run, mask=run < end, other=0)
        held = tl.load(argmax + cloud * OUT + run, mask=run < end, other=-1)[None, :] == mine[:, None]
        shares = tl.where(held, tl.load(d_tops + cloud * OUT + features)[None, :], 0.0)
        matrix = tl.load(weight + _places(features, IN))
        total = tl.dot(shares.to(matrix.dtype), matrix, total)
    _store_rows(d_x + cloud * points * IN, total.to(d_x.dtype.element_ty), mine, points)


@triton.jit(do_not_specialize=["clouds", "points"])
def max_backward_to_weight(
    d_tops, argmax, x, d_weight, clouds, points, IN: tl.constexpr, OUT: tl.constexpr, CLOUDS: tl.constexpr
):
    """One feature's row: the weighted sum of its critical points."""
    feature = tl.program_id(0)
    total = tl.zeros((CLOUDS, IN), tl.float32)
    for start in range(0, clouds, CLOUDS):
        cloud = (start + tl.arange(0, CLOUDS)).to(tl.int64)
        places, real = cloud * OUT + feature, cloud < clouds
        rows = cloud * points + tl.load(argmax + places, mask=real, other=0)
        critical = tl.load(x + _places(rows, IN), mask=real[:, None], other=0.0)
        total += tl.load(d_tops + places, mask=real, other=0.0)[:, None] * critical
    tl.store(d_weight + feature * IN + tl.arange(0, IN), tl.sum(total, 0))
