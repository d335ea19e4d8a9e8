// A member of a group, on franz-go. tests/harness/members.py says what it takes and prints.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func announce(event string) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		for _, partitions := range topics {
			for _, partition := range partitions {
				fmt.Println(event, partition)
			}
		}
	}
}

func options(arguments []string) []kgo.Opt {
	session, err := time.ParseDuration(arguments[4] + "ms")
	if err != nil {
		log.Fatal(err)
	}
	all := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(arguments[0], ",")...),
		kgo.ConsumerGroup(arguments[1]),
		kgo.ConsumeTopics(arguments[2]),
		kgo.DisableAutoCommit(),
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.SessionTimeout(session),
		kgo.HeartbeatInterval(200 * time.Millisecond),
		kgo.OnPartitionsAssigned(announce("assigned")),
		kgo.OnPartitionsRevoked(announce("revoked")),
		kgo.OnPartitionsLost(announce("revoked")),
	}
	switch arguments[3] {
	case "eager":
		all = append(all, kgo.Balancers(kgo.RangeBalancer()))
	case "consumer":
		all = append(all, kgo.ServerSideBalancer())
	}
	if len(arguments) > 5 {
		all = append(all, kgo.InstanceID(arguments[5]))
	}
	return all
}

// franz-go leaves the instance id out of a static member's last heartbeat, and so Kafka refuses that.
func stepAway(client *kgo.Client, group, instance string) {
	request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	request.Group, request.InstanceID, request.MemberEpoch = group, &instance, -2
	request.MemberID, _ = client.GroupMetadata()
	client.LeaveGroup()
	answer, err := request.RequestWith(context.Background(), client)
	if err != nil || answer.ErrorCode != 0 {
		log.Fatal(err, answer)
	}
}

func main() {
	client, err := kgo.NewClient(options(os.Args[1:])...)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	running, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, _ = fmt.Scanln()
	}()

	for running.Err() == nil {
		fetches := client.PollFetches(running)
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		fetches.EachRecord(func(record *kgo.Record) { fmt.Println("read", record.Partition, record.Offset) })
		// Unlike this client's other ways to commit, this one reports a partition's error.
		if err := client.CommitRecords(context.Background(), fetches.Records()...); err != nil {
			log.Print(err)
			continue
		}
		fetches.EachRecord(func(record *kgo.Record) { fmt.Println("committed", record.Partition, record.Offset+1) })
	}
	if os.Args[4] == "consumer" && len(os.Args) > 6 {
		stepAway(client, os.Args[2], os.Args[6])
	}
}
