// The workloads of suites/monitor.
package main

import (
	"sync/atomic"
	"syscall"
	"time"

	"benchmarks/latency"
)

const (
	napTime  = 50 * time.Millisecond
	tick     = time.Millisecond
	busyTime = 2 * time.Second
)

func init() {
	workloads["naps"] = timed(naps)
	workloads["many_naps"] = timed(naps)
	workloads["late_plain"] = latePlain
	workloads["spinners"] = timed(spinners)
}

// naps blocks threads in the OS, as Python's time.sleep does and Go's does not.
func naps(size int) int {
	return sumInGoroutines(size, func(index int) int {
		for end := time.Now().Add(napTime); time.Now().Before(end); {
			left := syscall.NsecToTimeval(max(0, time.Until(end).Nanoseconds()))
			syscall.Select(0, nil, nil, nil, &left)
		}
		return index
	})
}

func latePlain(size int) reading {
	deadline := time.Now().Add(busyTime)
	results := make(chan int, size)
	for index := range size {
		go func() {
			for time.Now().Before(deadline) {
			}
			results <- index
		}()
	}
	var delays []time.Duration
	for len(delays) == 0 || time.Now().Before(deadline) {
		started := time.Now()
		time.Sleep(tick)
		delays = append(delays, time.Since(started)-tick)
	}
	return reading{"checksum": float64(consume(results, size)), "late_ms": latency.SlowMs(delays)}
}

func spinners(size int) int {
	var started atomic.Int64
	return sumInGoroutines(size, func(index int) int {
		started.Add(1)
		for started.Load() < int64(size) {
		}
		return index
	})
}
