"""What the serving benchmarks and the fault tests run on: processes, a name server and load, all on loopback."""
