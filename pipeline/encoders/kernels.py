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
def _rectified(block, weight, bias, OUT: tl.constexpr):
    products = tl.dot(block, tl.trans(_matrix(weight, OUT, block.shape[1])))
    return tl.maximum(products + tl.load(bias + tl.arange(0, OUT))[None, :], 0.0).to(block.dtype)


@triton.jit(do_not_specialize=["count"])
def narrow_layers(x, weights, biases, y, count, WIDTHS: tl.constexpr, ROWS: tl.constexpr):
    """All of them in turn, with nothing written in between."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    block = _rows(x, rows, count, WIDTHS[0])
    for layer in tl.static_range(len(weights)):
        block = _rectified(block, weights[layer], biases[layer], WIDTHS[layer + 1])
    _store_rows(y, block, rows, count)


@triton.jit(do_not_specialize=["count"])
def layer_and_sums(
    x, weight, bias, y, sums, grams, count, IN: tl.constexpr, OUT: tl.constexpr, ROWS: tl.constexpr
):
    """One layer, and each program's share of `y.sum(0)` and `y.T @ y`. No atomics, so that runs repeat."""
    program, outputs = tl.program_id(0), tl.arange(0, OUT)
    total, gram = tl.zeros((OUT,), tl.float32), tl.zeros((OUT, OUT), tl.float32)
    for start in range(program * ROWS, count, tl.num_programs(0) * ROWS):
        rows = start + tl.arange(0, ROWS)
        block = _rectified(_rows(x, rows, count, IN), weight, bias, OUT)
        block = tl.where((rows < count)[:, None], block, tl.zeros_like(block))
        _store_rows(y, block, rows, count)
        total += tl.sum(block.to(tl.float32), 0)
        gram = tl.dot(tl.trans(block), block, gram)
    tl.store(sums + program * OUT + outputs, total)
    tl.store(grams + _places(program * OUT + outputs, OUT), gram)


@triton.jit(do_not_specialize=["count"])
def layer_backward(
    x, weight, y, mean, d_y, d_offset, d_centred, d_x, d_weights, d_biases, count,
    IN: tl.constexpr, OUT: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    """Through its moments, a row of `y` also gets the gradient `d_offset + (y - mean) @ d_centred`."""
    program, outputs = tl.program_id(0), tl.arange(0, OUT)
    matrix, through_covariance = _matrix(weight, OUT, IN), _matrix(d_centred, OUT, OUT)
    centre, through_mean = tl.load(mean + outputs)[None, :], tl.load(d_offset + outputs)[None, :]
    d_bias, d_weight = tl.zeros((OUT,), tl.float32), tl.zeros((OUT, IN), tl.float32)
    for start in range(program * ROWS, count, tl.num_programs(0) * ROWS):
        rows = start + tl.arange(0, ROWS)
        block = _rows(y, rows, count, OUT)
        gradient = tl.dot((block - centre).to(block.dtype), through_covariance) + through_mean
        # Rows past the end were read as zero, so the ReLU masks them too.
        gradient = tl.where(block > 0, gradient + _rows(d_y, rows, count, OUT), 0.0).to(block.dtype)
        _store_rows(d_x, tl.dot(gradient, matrix).to(block.dtype), rows, count)
        d_bias += tl.sum(gradient.to(tl.float32), 0)
        d_weight = tl.dot(tl.trans(gradient), _rows(x, rows, count, IN), d_weight)
    tl.store(d_biases + program * OUT + outputs, d_bias)
    tl.store(d_weights + _places(program * OUT + outputs, IN), d_weight)


@triton.jit(do_not_specialize=["points"])
def multiply_and_max(
    x, weight, tops, holders, points,
    IN: tl.constexpr, OUT: tl.constexpr, FEATURES: tl.constexpr, POINTS: tl.constexpr,
):  # fmt: skip
    """Some features' maxima over one cloud, and unless `holders` is None, the points that hold them."""
    cloud, part = tl.program_id(0) // (OUT // FEATURES), tl.program_id(0) % (OUT // FEATURES)
    features, within = part * FEATURES + tl.arange(0, FEATURES), tl.arange(0, POINTS)
    matrix, first = tl.load(weight + _places(features, IN)), cloud.to(tl.int64) * points
    best, best_start = tl.full((FEATURES,), -float("inf"), tl.float32), tl.zeros((FEATURES,), tl.int32)
    for start in range(0, points, POINTS):
        # Past the end the last point is repeated, which changes no maximum.
        block = tl.load(x + _places(first + tl.minimum(start + within, points - 1), IN))
        products = tl.dot(matrix, tl.trans(block))
        if holders is not None:  # A product's last bits give way to its place, and one reduction finds both.
            bits = (products.to(tl.int32, bitcast=True) & -POINTS) | within[None, :]
            products = bits.to(tl.float32, bitcast=True)
        top = tl.max(products, 1)
        best_start, best = tl.where(top > best, start, best_start), tl.maximum(best, top)
    places = cloud.to(tl.int64) * OUT + features
    tl.store(tops + places, best)
    if holders is not None:
        holder = best_start + (best.to(tl.int32, bitcast=True) & (POINTS - 1))
        tl.store(holders + places, tl.minimum(holder, points - 1))


@triton.jit(do_not_specialize=["points"])
def max_backward_to_points(
    d_tops, holders, weight, d_x, points,
    IN: tl.constexpr, OUT: tl.constexpr, FEATURES: tl.constexpr, POINTS: tl.constexpr,
):  # fmt: skip
    """A scatter, done as a product with a mostly empty matrix: tensor cores beat atomics, and repeat."""
    parts = tl.cdiv(points, POINTS)
    cloud = (tl.program_id(0) // parts).to(tl.int64)
    mine = tl.program_id(0) % parts * POINTS + tl.arange(0, POINTS)
    total = tl.zeros((POINTS, IN), tl.float32)
    for start in range(0, OUT, FEATURES):
        features = start + tl.arange(0, FEATURES)
        matrix, places = tl.load(weight + _places(features, IN)), cloud * OUT + features[None, :]
        shares = tl.where(tl.load(holders + places) == mine[:, None], tl.load(d_tops + places), 0.0)
        total = tl.dot(shares.to(matrix.dtype), matrix, total)
    _store_rows(d_x + cloud * points * IN, total.to(d_x.dtype.element_ty), mine, points)


@triton.jit(do_not_specialize=["clouds", "points"])
def max_backward_to_weight(
    d_tops, holders, x, d_weight, clouds, points, IN: tl.constexpr, OUT: tl.constexpr, CLOUDS: tl.constexpr
):
    """One feature's row: the weighted sum of its critical points."""
    feature = tl.program_id(0)
    total = tl.zeros((CLOUDS, IN), tl.float32)
    for start in range(0, clouds, CLOUDS):
        cloud = (start + tl.arange(0, CLOUDS)).to(tl.int64)
        places, real = cloud * OUT + feature, cloud < clouds
        rows = cloud * points + tl.load(holders + places, mask=real, other=0)
        critical = tl.load(x + _places(rows, IN), mask=real[:, None], other=0.0)
        total += tl.load(d_tops + places, mask=real, other=0.0)[:, None] * critical
    tl.store(d_weight + feature * IN + tl.arange(0, IN), tl.sum(total, 0))
