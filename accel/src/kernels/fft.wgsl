// One workgroup's transform of `job.size` complex values, in place.
//
// 2B reals are packed as B complex values (first half + i * second half) and twisted by
// exp(i pi n / 2B). Products of such spectra are negacyclic convolutions, and overlap-save discards
// the half that wraps. Spectra stay in bit-reversed order, which a product does not mind.

// exp(i pi n / (2 MAX_SIZE)) for n < 2 MAX_SIZE, from f64: WGSL's own sin is good to 11 bits only.
@group(0) @binding(0) var<storage> twiddles: array<vec2f>;

var<workgroup> values: array<vec2f, MAX_SIZE>;

fn times(a: vec2f, b: vec2f) -> vec2f {
    return vec2f(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

fn conjugate(a: vec2f) -> vec2f {
    return vec2f(a.x, -a.y);
}

fn twist(n: u32) -> vec2f {
    return twiddles[n * (MAX_SIZE >> firstTrailingBit(job.size))];
}

// The lower index of a butterfly whose arms are `span` apart.
fn lower(butterfly: u32, span: u32) -> u32 {
    return 2u * butterfly - (butterfly & (span - 1u));
}

// exp(i pi j / span) for the j-th butterfly of its run.
fn turn(butterfly: u32, span: u32) -> vec2f {
    return twiddles[(butterfly & (span - 1u)) * ((2u * MAX_SIZE) >> firstTrailingBit(span))];
}

// Decimation in frequency (Gentleman and Sande): natural order in, bit-reversed out.
fn to_spectrum(thread: u32) {
    for (var span = job.size / 2u; span > 0u; span /= 2u) {
        workgroupBarrier();
        for (var butterfly = thread; butterfly < job.size / 2u; butterfly += THREADS) {
            let at = lower(butterfly, span);
            let a = values[at];
            let b = values[at + span];
            values[at] = a + b;
            values[at + span] = times(a - b, conjugate(turn(butterfly, span)));
        }
    }
    workgroupBarrier();
}

// Decimation in time, which undoes `to_spectrum` but for a gain of `job.size`.
fn from_spectrum(thread: u32) {
    for (var span = 1u; span < job.size; span *= 2u) {
        workgroupBarrier();
        for (var butterfly = thread; butterfly < job.size / 2u; butterfly += THREADS) {
            let at = lower(butterfly, span);
            let a = values[at];
            let b = times(values[at + span], turn(butterfly, span));
            values[at] = a + b;
            values[at + span] = a - b;
        }
    }
    workgroupBarrier();
}
