// The workloads of suites/channels.
package main

import "sync"

const (
	pairCount   = 16
	bufferSize  = 128
	sourceCount = 4
	fanOut      = 10
)

func init() {
	workloads["round_trip"] = timed(roundTrip)
	workloads["pairs"] = timed(pairs)
	workloads["buffer"] = timed(buffer)
	workloads["spawn"] = timed(spawn)
	workloads["skynet"] = timed(func(size int) int { return subtree(0, size) })
	workloads["select_four"] = timed(selectFour)
	workloads["parked"] = parked
}

func produce(items chan<- int, count int) {
	for number := range count {
		items <- number
	}
}

func consume(items <-chan int, count int) (total int) {
	for range count {
		total += <-items
	}
	return total
}

// sumInGoroutines calls task with each index below count in a new goroutine, and adds up the results.
func sumInGoroutines(count int, task func(index int) int) (total int) {
	results := make([]int, count)
	var running sync.WaitGroup
	running.Add(count)
	for index := range count {
		go func() {
			results[index] = task(index)
			running.Done()
		}()
	}
	running.Wait()
	for _, result := range results {
		total += result
	}
	return total
}

func roundTrip(size int) (total int) {
	requests, replies := make(chan int), make(chan int)
	go func() {
		for range size {
			replies <- <-requests
		}
	}()
	for number := range size {
		requests <- number
		total += <-replies
	}
	return total
}

func pairs(size int) int {
	return sumInGoroutines(pairCount, func(int) int { return roundTrip(size / pairCount) })
}

func buffer(size int) int {
	items := make(chan int, bufferSize)
	go produce(items, size)
	return consume(items, size)
}

func spawn(size int) int {
	return sumInGoroutines(size, func(index int) int { return index })
}

func subtree(first, leaves int) int {
	if leaves == 1 {
		return first
	}
	step := leaves / fanOut
	return sumInGoroutines(fanOut, func(index int) int { return subtree(first+index*step, step) })
}

// startSources returns count buffers, with a producer for each that sends its share of size items.
func startSources(count, size int) []chan int {
	sources := make([]chan int, count)
	for index := range sources {
		sources[index] = make(chan int, bufferSize)
		go produce(sources[index], size/count)
	}
	return sources
}

func selectFour(size int) (total int) {
	sources := startSources(sourceCount, size)
	for range size {
		var item int
		select {
		case item = <-sources[0]:
		case item = <-sources[1]:
		case item = <-sources[2]:
		case item = <-sources[3]:
		}
		total += item
	}
	return total
}

func parked(size int) reading {
	gate, reports := make(chan struct{}), make(chan int, size)
	before := residentBytes()
	for range size {
		go func() {
			reports <- 0
			<-gate
			reports <- 1
		}()
	}
	consume(reports, size)
	each := float64(residentBytes()-before) / float64(size)
	close(gate)
	return reading{"bytes": each, "checksum": float64(consume(reports, size))}
}
