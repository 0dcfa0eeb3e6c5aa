//! The real-time graph of pinna: voices, buses and telemetry.
