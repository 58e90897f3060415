//! Tensors in ggml's encodings.

/// The width of both models.
pub const WIDTH: usize = 64;

/// ggml's numbers for the element types.
#[derive(Clone, Copy)]
pub enum Kind {
    F32 = 0,
    F16 = 1,
    Q4 = 2,
}

pub struct Tensor {
    pub name: String,
    /// Innermost first.
    pub shape: Vec<usize>,
    pub kind: Kind,
    pub data: Vec<u8>,
}

/// The step between two Q4_0 values, in the half-precision bits that a block stores.
#[derive(Clone, Copy)]
pub enum Step {
    /// 1/4, so that [`pattern`] is ±1.
    Unit = 0x3400,
    /// 1/512: such layers do all their work, but hardly move the signal.
    Faint = 0x1800,
}

/// Row `index` of a Hadamard matrix, as ±1. The rows are orthogonal, and from 1 on have mean 0.
pub fn pattern(index: usize, column: usize) -> i8 {
    if (index & column).count_ones().is_multiple_of(2) { 1 } else { -1 }
}

/// Fixed noise in -8..8.
fn noise(row: usize, column: usize) -> i8 {
    let mixed = ((row as u64) << 32 | column as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 60) as i8 - 8
}

impl Tensor {
    /// `value` gets the row and the column.
    pub fn floats(name: &str, shape: &[usize], value: impl Fn(usize, usize) -> f32) -> Self {
        let values = (0..shape.iter().product()).map(|n: usize| value(n / shape[0], n % shape[0]));
        Self {
            name: name.to_owned(),
            shape: shape.to_vec(),
            kind: Kind::F32,
            data: values.flat_map(f32::to_le_bytes).collect(),
        }
    }

    /// Half-precision noise of ±1/64.
    pub fn faint_halves(name: &str, shape: &[usize]) -> Self {
        let values =
            (0..shape.iter().product()).map(|n| if noise(0, n) < 0 { 0xa400u16 } else { 0x2400 });
        Self {
            name: name.to_owned(),
            shape: shape.to_vec(),
            kind: Kind::F16,
            data: values.flat_map(u16::to_le_bytes).collect(),
        }
    }

    /// Q4_0, the type that runs on the CPU's dot-product instructions. `steps` is in -8..8.
    pub fn quantized(
        name: &str,
        [columns, rows]: [usize; 2],
        step: Step,
        steps: impl Fn(usize, usize) -> i8,
    ) -> Self {
        let mut data = Vec::new();
        for row in 0..rows {
            for block in (0..columns).step_by(32) {
                let nibble = |offset| (steps(row, block + offset) + 8) as u8;
                data.extend((step as u16).to_le_bytes());
                data.extend((0..16).map(|offset| nibble(offset) | nibble(offset + 16) << 4));
            }
        }
        Self { name: name.to_owned(), shape: vec![columns, rows], kind: Kind::Q4, data }
    }

    pub fn faint_noise(name: &str, shape: [usize; 2]) -> Self {
        Self::quantized(name, shape, Step::Faint, |row, column| {
            noise(row + name.len() * 1000, column)
        })
    }

    /// A row for each token: the pattern that `index` gives it, or zeros.
    pub fn patterns(name: &str, tokens: usize, index: impl Fn(usize) -> Option<usize>) -> Self {
        Self::quantized(name, [WIDTH, tokens], Step::Unit, |token, column| {
            index(token).map_or(0, |index| 4 * pattern(index, column))
        })
    }
}
