// The workloads of suites/patterns.
package main

import (
	"context"
	"reflect"
	"time"
)

const (
	workerCount = 8
	stageCount  = 1000
	fan         = 64
	patience    = 5 * time.Second
	deep        = 100
)

var largeItem = make([]byte, 1<<20)

func init() {
	workloads["worker_pool"] = timed(workerPool)
	workloads["chain"] = timed(chain)
	workloads["fan_in"] = timed(gatherIn)
	workloads["fan_out"] = timed(shareOut)
	workloads["select_2"] = timed(select2)
	workloads["select_32"] = timed(select32)
	workloads["select_1000"] = timed(select1000)
	workloads["with_timeout"] = timed(withTimeout)
	workloads["with_ctx"] = timed(withContext)
	workloads["depth_1"] = timed(func(size int) int { return pingAt(1, size) })
	workloads["depth_100"] = timed(func(size int) int { return pingAt(deep, size) })
	workloads["large_items"] = timed(largeItems)
}

func workerPool(size int) int {
	jobs, results := make(chan int, bufferSize), make(chan int, bufferSize)
	for range workerCount {
		go func() {
			for job := range jobs {
				results <- job
			}
		}()
	}
	go func() {
		produce(jobs, size)
		close(jobs)
	}()
	return consume(results, size)
}

func chain(size int) (total int) {
	laps := size / stageCount
	first := make(chan int)
	last := first
	for range stageCount {
		left, right := last, make(chan int)
		go func() {
			for range laps {
				right <- <-left + 1
			}
		}()
		last = right
	}
	for number := range laps {
		first <- number
		total += <-last
	}
	return total
}

func gatherIn(size int) int {
	items := make(chan int, bufferSize)
	for range fan {
		go produce(items, size/fan)
	}
	return consume(items, size)
}

func shareOut(size int) int {
	items := make(chan int, bufferSize)
	go produce(items, size)
	return sumInGoroutines(fan, func(int) int { return consume(items, size/fan) })
}

func select2(size int) (total int) {
	sources := startSources(2, size)
	for range size {
		var item int
		select {
		case item = <-sources[0]:
		case item = <-sources[1]:
		}
		total += item
	}
	return total
}

// The cases are written out, since reflect.Select allocates for each call.
func select32(size int) (total int) {
	sources := startSources(32, size)
	for range size {
		var item int
		select {
		case item = <-sources[0]:
		case item = <-sources[1]:
		case item = <-sources[2]:
		case item = <-sources[3]:
		case item = <-sources[4]:
		case item = <-sources[5]:
		case item = <-sources[6]:
		case item = <-sources[7]:
		case item = <-sources[8]:
		case item = <-sources[9]:
		case item = <-sources[10]:
		case item = <-sources[11]:
		case item = <-sources[12]:
		case item = <-sources[13]:
		case item = <-sources[14]:
		case item = <-sources[15]:
		case item = <-sources[16]:
		case item = <-sources[17]:
		case item = <-sources[18]:
		case item = <-sources[19]:
		case item = <-sources[20]:
		case item = <-sources[21]:
		case item = <-sources[22]:
		case item = <-sources[23]:
		case item = <-sources[24]:
		case item = <-sources[25]:
		case item = <-sources[26]:
		case item = <-sources[27]:
		case item = <-sources[28]:
		case item = <-sources[29]:
		case item = <-sources[30]:
		case item = <-sources[31]:
		}
		total += item
	}
	return total
}

func select1000(size int) (total int) {
	var cases []reflect.SelectCase
	for _, source := range startSources(1000, size) {
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(source)})
	}
	for range size {
		_, item, _ := reflect.Select(cases)
		total += int(item.Int())
	}
	return total
}

// pingWith makes round trips in which each end receives with a function of its own.
func pingWith(forEcho, forPing func(<-chan int) int, size int) (total int) {
	requests, replies := make(chan int), make(chan int)
	go func() {
		for range size {
			replies <- forEcho(requests)
		}
	}()
	for number := range size {
		requests <- number
		total += forPing(replies)
	}
	return total
}

// timedReceiver reuses one timer, which is cheaper than time.After.
func timedReceiver() func(<-chan int) int {
	timer := time.NewTimer(patience)
	return func(items <-chan int) int {
		timer.Reset(patience)
		select {
		case item := <-items:
			return item
		case <-timer.C:
			panic("timed out")
		}
	}
}

func withTimeout(size int) int {
	return pingWith(timedReceiver(), timedReceiver(), size)
}

func withContext(size int) int {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	receive := func(items <-chan int) int {
		select {
		case item := <-items:
			return item
		case <-ctx.Done():
			panic(ctx.Err())
		}
	}
	return pingWith(receive, receive, size)
}

func receiveAt(depth int, items <-chan int) int {
	if depth == 1 {
		return <-items
	}
	return receiveAt(depth-1, items)
}

func pingAt(depth, size int) int {
	receive := func(items <-chan int) int { return receiveAt(depth, items) }
	return pingWith(receive, receive, size)
}

func largeItems(size int) (total int) {
	items := make(chan []byte, bufferSize)
	go func() {
		for range size {
			items <- largeItem
		}
	}()
	for range size {
		total += len(<-items)
	}
	return total
}
