//! Aeroflight's command-line Flight SQL client.
