package main

import (
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
)

const cycles = 1_000_000

type queue = workqueue.TypedRateLimitingInterface[types.NamespacedName]

// Neither has a name, which turns metrics off.
func newQueue(library string) queue {
	if library == "controller-runtime" {
		return priorityqueue.New[types.NamespacedName]("")
	}
	return workqueue.NewTypedRateLimitingQueue(
		workqueue.DefaultTypedControllerRateLimiter[types.NamespacedName]())
}

func key(number int) types.NamespacedName {
	return types.NamespacedName{
		Namespace: fmt.Sprintf("namespace-%03d", number%100),
		Name:      fmt.Sprintf("workload-%07d", number),
	}
}

func keys(count int) []types.NamespacedName {
	all := make([]types.NamespacedName, count)
	for number := range all {
		all[number] = key(number)
	}
	return all
}

func queueCycle(q queue, count int) (figures, error) {
	all, rounds := keys(count), max(cycles/count, 2)
	start := cpu()
	for range rounds {
		for _, key := range all {
			q.Add(key)
		}
		for _, expected := range all {
			got, _ := q.Get()
			if got != expected {
				return nil, fmt.Errorf("got %v in place of %v", got, expected)
			}
			q.Forget(got)
			q.Done(got)
		}
	}
	return figures{"cpu": (cpu() - start) / float64(rounds*count)}, nil
}

func queueContended(q queue, count int) (figures, error) {
	all, rounds := keys(count), max(cycles/count, 2)
	var served atomic.Int64
	roundOver := make(chan struct{})
	for range 16 {
		go func() {
			for {
				key, _ := q.Get()
				q.Forget(key)
				q.Done(key)
				if served.Add(1)%int64(count) == 0 {
					roundOver <- struct{}{}
				}
			}
		}()
	}
	start := cpu()
	for range rounds {
		var producers sync.WaitGroup
		for producer := range 4 {
			producers.Go(func() {
				for _, key := range all[producer*count/4 : (producer+1)*count/4] {
					q.Add(key)
				}
			})
		}
		producers.Wait()
		<-roundOver
	}
	spent := cpu() - start
	if served.Load() != int64(rounds*count) || q.Len() != 0 {
		return nil, fmt.Errorf("served %d of %d keys", served.Load(), rounds*count)
	}
	return figures{"cpu": spent / float64(rounds*count)}, nil
}

func queueBytes(q queue, count int) (figures, error) {
	before := heap()
	for number := range count {
		q.Add(key(number))
	}
	// The priority queue takes in its buffer of adds when asked for its length.
	q.Len()
	used := heap() - before
	if q.Len() != count {
		return nil, fmt.Errorf("holds %d of %d keys", q.Len(), count)
	}
	return figures{"heap": used / float64(count)}, nil
}
