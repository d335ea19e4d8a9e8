"""Starts and observes clusters of skidway and of the reference Kafka, for tests and benchmarks."""
