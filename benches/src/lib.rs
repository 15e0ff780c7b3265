//! Loads benchmark data and times the alternatives.
