// Package latency turns a series of delays into one figure, as latency.py does.
package latency

import (
	"math"
	"slices"
	"time"
)

// SlowMs sorts the delays, and returns their 99th percentile by nearest rank, in milliseconds.
func SlowMs(delays []time.Duration) float64 {
	slices.Sort(delays)
	rank := int(math.Ceil(0.99 * float64(len(delays))))
	return 1e3 * delays[rank-1].Seconds()
}
