// The workloads of suites/sync.
package main

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"benchmarks/latency"
)

const (
	contenders  = 64
	briefHold   = 100 * time.Microsecond
	readHold    = 10 * time.Millisecond
	waiterPause = time.Millisecond
	siegeTime   = time.Second
	mapReaders  = 8
	mapKeys     = 256
	places      = 100
	timeout     = 2 * time.Second
)

func init() {
	workloads["uncontended"] = timed(func(size int) int { return contend(1, size) })
	workloads["contended"] = timed(func(size int) int { return contend(contenders, size/contenders) })
	workloads["starved"] = func(size int) reading {
		var mutex sync.Mutex
		return besiege(&mutex, &mutex, briefHold, size)
	}
	workloads["writer_wait"] = func(size int) reading {
		var mutex sync.RWMutex
		return besiege(&mutex, mutex.RLocker(), readHold, size)
	}
	workloads["readers_shared"] = timed(func(size int) int { return read(new(sync.RWMutex).RLocker(), size) })
	workloads["readers_exclusive"] = timed(func(size int) int { return read(new(sync.Mutex), size) })
	workloads["atomic_add"] = timed(atomicAdd)
	workloads["map_reads"] = timed(mapReads)
	workloads["wait_group"] = timed(spawn)
	workloads["semaphore"] = timed(semaphore)
	workloads["timeouts"] = timed(timeouts)
}

func contend(tasks, turns int) (total int) {
	var mutex sync.Mutex
	sumInGoroutines(tasks, func(int) int {
		for number := range turns {
			mutex.Lock()
			total += number
			mutex.Unlock()
		}
		return 0
	})
	return total
}

func besiege(wanted, held sync.Locker, hold time.Duration, holders int) reading {
	deadline := time.Now().Add(siegeTime)
	var inside atomic.Int64
	served := make(chan int, holders)
	for range holders {
		go func() {
			turns := 0
			for ; time.Now().Before(deadline); turns++ {
				held.Lock()
				inside.Add(1)
				time.Sleep(hold)
				inside.Add(-1)
				held.Unlock()
			}
			served <- min(turns, 1)
		}()
	}
	var waits []time.Duration
	overlaps := 0
	for time.Now().Before(deadline) {
		time.Sleep(waiterPause)
		asked := time.Now()
		wanted.Lock()
		waits = append(waits, time.Since(asked))
		overlaps += int(inside.Load())
		wanted.Unlock()
	}
	return reading{"checksum": float64(consume(served, holders) - overlaps), "wait_ms": latency.SlowMs(waits)}
}

func read(lock sync.Locker, readers int) int {
	return sumInGoroutines(readers, func(index int) int {
		lock.Lock()
		defer lock.Unlock()
		time.Sleep(readHold)
		return index
	})
}

func atomicAdd(size int) int {
	var total atomic.Int64
	for number := range size {
		total.Add(int64(number))
	}
	return int(total.Load())
}

func mapReads(size int) int {
	var table sync.Map
	for key := range mapKeys {
		table.Store(key, key)
	}
	return sumInGoroutines(mapReaders, func(int) (total int) {
		for range size / mapReaders / mapKeys {
			for key := range mapKeys {
				value, _ := table.Load(key)
				total += value.(int)
			}
		}
		return total
	})
}

func semaphore(size int) int {
	taken := make(chan struct{}, places)
	return sumInGoroutines(size, func(index int) int {
		taken <- struct{}{}
		runtime.Gosched()
		<-taken
		return index
	})
}

func timeouts(size int) (cancelled int) {
	for range size {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		cancel()
		if ctx.Err() != nil {
			cancelled++
		}
	}
	return cancelled
}
