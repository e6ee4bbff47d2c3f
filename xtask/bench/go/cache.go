package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const reads = 50_000

// controller-runtime asks for protobuf where a kind has it.
func cacheCosts(work string, count int) (figures, error) {
	config, err := restConfig()
	if err != nil {
		return nil, err
	}
	options := cache.Options{DefaultTransform: cache.TransformStripManagedFields()}
	kinds := []client.Object{&corev1.Pod{}}
	switch work {
	case "cache-metadata":
		pod := metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
		kinds = []client.Object{&metav1.PartialObjectMetadata{TypeMeta: pod}}
	case "cache-mix":
		options.DefaultLabelSelector = labels.SelectorFromSet(labels.Set{"mix": "true"})
		kinds = []client.Object{
			&corev1.ConfigMap{}, &corev1.Secret{}, &corev1.Service{},
			&appsv1.Deployment{}, &rbacv1.Role{},
		}
	}

	ctx := context.Background()
	heapBefore, cpuBefore := heap(), cpu()
	objects, err := cache.New(config, options)
	if err != nil {
		return nil, err
	}
	var stores []toolscache.Store
	for _, kind := range kinds {
		informer, err := objects.GetInformer(ctx, kind)
		if err != nil {
			return nil, err
		}
		withStore, ok := informer.(interface{ GetStore() toolscache.Store })
		if !ok {
			return nil, errors.New("the informer has no store")
		}
		stores = append(stores, withStore.GetStore())
	}
	go objects.Start(ctx)
	deadline, cancel := context.WithTimeout(ctx, 9*time.Minute)
	defer cancel()
	if !objects.WaitForCacheSync(deadline) {
		return nil, errors.New("the cache did not sync")
	}
	result := figures{"sync": (cpu() - cpuBefore) / 1e6}
	if result["peak"], err = peakMegabytes(); err != nil {
		return nil, err
	}
	result["heap"] = (heap() - heapBefore) / float64(count)

	var names []client.ObjectKey
	for _, store := range stores {
		for _, object := range store.List() {
			names = append(names, client.ObjectKeyFromObject(object.(client.Object)))
		}
	}
	if len(names) != count {
		return nil, fmt.Errorf("cached %d of %d objects", len(names), count)
	}
	if work == "cache-pods" {
		result["read"], err = readCost(ctx, objects, names)
	}
	return result, err
}

func readCost(ctx context.Context, objects cache.Cache, names []client.ObjectKey) (float64, error) {
	start := cpu()
	for read := range reads {
		var pod corev1.Pod
		name := names[read*7919%len(names)]
		if err := objects.Get(ctx, name, &pod); err != nil {
			return 0, err
		}
		if len(pod.Spec.Containers) == 0 {
			return 0, fmt.Errorf("%v has no containers", name)
		}
	}
	return (cpu() - start) / 1e3 / reads, nil
}
