//! The speed of sound in air, and its absorption.

use std::ops::RangeInclusive;

/// 0 degrees Celsius in kelvin.
const FREEZING: f64 = 273.15;

/// Still air at standard pressure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Air {
    celsius: f64,
    humidity: f64,
}

/// A value outside the range for which air is modelled.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{name} must be from {} to {} {unit}, not {value}", .range.start(), .range.end())]
pub struct AirError {
    /// `temperature` or `humidity`.
    pub name: &'static str,
    value: f64,
    range: RangeInclusive<f64>,
    unit: &'static str,
}

impl Default for Air {
    /// 20 degrees Celsius and 50 % relative humidity.
    fn default() -> Self {
        Self { celsius: 20.0, humidity: 50.0 }
    }
}

impl Air {
    /// Air at a temperature in degrees Celsius and a relative humidity in per cent.
    pub fn new(celsius: f64, humidity: f64) -> Result<Self, AirError> {
        for (name, value, range, unit) in [
            ("temperature", celsius, -50.0..=60.0, "degrees Celsius"),
            ("humidity", humidity, 0.0..=100.0, "per cent"),
        ] {
            if !range.contains(&value) {
                return Err(AirError { name, value, range, unit });
            }
        }
        Ok(Self { celsius, humidity })
    }

    /// In metres a second: 343.2 at 20 degrees, rising with the root of the absolute temperature.
    pub fn speed_of_sound(&self) -> f64 {
        343.2 * self.relative_temperature().sqrt()
    }

    /// The loss of a pure tone in dB a metre, by the formulae of ISO 9613-1.
    pub fn loss_db_per_metre(&self, hz: f64) -> f64 {
        let (kelvin, relative) = (self.celsius + FREEZING, self.relative_temperature());
        // The molar concentration of water vapour, in per cent.
        let vapour = self.humidity * 10f64.powf(4.6151 - 6.8346 * (273.16 / kelvin).powf(1.261));
        let oxygen_hz = 24.0 + 4.04e4 * vapour * (0.02 + vapour) / (0.391 + vapour);
        let warmth = (-4.17 * (relative.cbrt().recip() - 1.0)).exp();
        let nitrogen_hz = (9.0 + 280.0 * vapour * warmth) / relative.sqrt();
        let relaxation = |strength: f64, kelvins: f64, corner_hz: f64| {
            strength * (-kelvins / kelvin).exp() * corner_hz / (corner_hz * corner_hz + hz * hz)
        };
        let molecules =
            relaxation(0.01275, 2239.1, oxygen_hz) + relaxation(0.1068, 3352.0, nitrogen_hz);
        8.686 * hz * hz * (1.84e-11 * relative.sqrt() + molecules * relative.powf(-2.5))
    }

    fn relative_temperature(&self) -> f64 {
        (self.celsius + FREEZING) / (20.0 + FREEZING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_match_the_published_tables() {
        // (degrees, per cent, band number, dB/km), from ISO 9613-1 table 1 and ISO 9613-2 table 2.
        for (celsius, humidity, band, want) in [
            (-20.0, 10.0, 17, 0.589),
            (-20.0, 10.0, 23, 1.37),
            (10.0, 70.0, 36, 32.8),
            (20.0, 70.0, 39, 76.6),
            (15.0, 20.0, 33, 28.2),
            (30.0, 70.0, 33, 12.7),
        ] {
            let hz = 10f64.powf(f64::from(band) / 10.0);
            let got = 1e3 * Air::new(celsius, humidity).unwrap().loss_db_per_metre(hz);
            assert!((got / want - 1.0).abs() < 0.005, "{celsius} C, {hz:.0} Hz: {got}");
        }
    }

    #[test]
    fn kelvin_for_celsius_is_refused() {
        assert!(Air::new(293.0, 50.0).unwrap_err().to_string().contains("-50 to 60 degrees"));
        assert!(Air::new(20.0, f64::NAN).is_err());
    }
}
