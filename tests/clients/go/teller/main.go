// A teller of the bank, on franz-go. tests/harness/bank.py says what it takes and does.
package main

import (
	"context"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func serve(session *kgo.GroupTransactSession) error {
	ctx := context.Background()
	for turn := 1; ; turn++ {
		transfers := session.PollRecords(ctx, 50)
		if err := transfers.Err(); err != nil {
			return err
		}
		if err := session.Begin(); err != nil {
			return err
		}
		var entries []*kgo.Record
		for _, transfer := range transfers.Records() {
			words := strings.Fields(string(transfer.Value))
			entries = append(entries,
				kgo.KeyStringRecord(words[1], words[0]+" -"+words[3]),
				kgo.KeyStringRecord(words[2], words[0]+" +"+words[3]))
		}
		refusal := session.ProduceSync(ctx, entries...).FirstErr()
		if refusal != nil {
			log.Println("aborting after", refusal)
		}
		// The session commits the offsets, or goes back to those that are committed.
		if _, err := session.End(ctx, kgo.TransactionEndTry(refusal == nil && turn%10 != 0)); err != nil {
			return err
		}
	}
}

func main() {
	bootstrap, bank, name := os.Args[1], os.Args[2], os.Args[3]
	patience, err := time.ParseDuration(os.Args[4] + "ms")
	if err != nil {
		log.Fatal(err)
	}
	for {
		session, err := kgo.NewGroupTransactSession(
			kgo.SeedBrokers(strings.Split(bootstrap, ",")...),
			kgo.ConsumerGroup(bank),
			kgo.InstanceID(name),
			kgo.TransactionalID(name),
			kgo.ConsumeTopics(bank+"-transfers"),
			kgo.DefaultProduceTopic(bank+"-ledger"),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.Balancers(kgo.RangeBalancer()),
			kgo.SessionTimeout(patience),
			kgo.TransactionTimeout(patience),
			kgo.RequestTimeoutOverhead(patience),
			kgo.HeartbeatInterval(200*time.Millisecond),
			kgo.FetchMaxWait(100*time.Millisecond),
			kgo.MetadataMinAge(100*time.Millisecond),
		)
		if err != nil {
			log.Fatal(err)
		}
		log.Println("starting anew after", serve(session))
		session.Close()
	}
}
