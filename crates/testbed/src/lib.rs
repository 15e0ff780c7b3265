//! Throwaway clusters for tests and benchmarks.
