//! Regenerates the built-in head from the SOFA file in Debian's `libmysofa1`:
//!
//! ```sh
//! cargo run --release -p pinna-datasets --example pack_head -- \
//!     /usr/share/libmysofa/MIT_KEMAR_normal_pinna.sofa datasets/data/kemar.bin
//! ```
//!
//! The layout is described in `src/builtin.rs`.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [sofa, packed] = arguments.as_slice() else {
        return Err("usage: pack_head HEAD.sofa OUT.bin".into());
    };
    let head = pinna_datasets::read_head(sofa)?;
    let mut bytes = Vec::new();
    let mut rows: Vec<&Vec<f32>> = Vec::new();
    for measurement in head.measurements() {
        let place = measurement.direction.extend(measurement.distance).to_array();
        bytes.extend(place.into_iter().flat_map(f64::to_le_bytes));
        for ear in &measurement.taps {
            let row = rows.iter().position(|&row| row == ear).unwrap_or_else(|| {
                rows.push(ear);
                rows.len() - 1
            });
            bytes.extend(u16::try_from(row)?.to_le_bytes());
        }
    }
    for &tap in rows.into_iter().flatten() {
        let whole = (tap * 32_768.0) as i16;
        if f32::from(whole) != tap * 32_768.0 {
            return Err(format!("the tap {tap} is not a 16-bit value").into());
        }
        bytes.extend(whole.to_le_bytes());
    }
    Ok(std::fs::write(packed, bytes)?)
}
