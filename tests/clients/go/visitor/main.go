// Visits with each set of settings in turn, on franz-go. tests/harness/security.py says what it takes and prints.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// The settings have librdkafka's names.
func options(settings map[string]string) (chosen []kgo.Opt) {
	if authority := settings["ssl.ca.location"]; authority != "" {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(authority)))
		if key := settings["ssl.key.location"]; key != "" {
			config.Certificates = append(config.Certificates,
				must(tls.LoadX509KeyPair(settings["ssl.certificate.location"], key)))
		}
		chosen = append(chosen, kgo.DialTLSConfig(config))
	}
	user, secret := settings["sasl.username"], settings["sasl.password"]
	switch settings["sasl.mechanism"] {
	case "PLAIN":
		chosen = append(chosen, kgo.SASL(plain.Auth{User: user, Pass: secret}.AsMechanism()))
	case "SCRAM-SHA-256":
		chosen = append(chosen, kgo.SASL(scram.Auth{User: user, Pass: secret}.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		chosen = append(chosen, kgo.SASL(scram.Auth{User: user, Pass: secret}.AsSha512Mechanism()))
	case "OAUTHBEARER":
		chosen = append(chosen, kgo.SASL(oauth.Auth{Token: secret}.AsMechanism()))
	}
	return chosen
}

func visit(client *kgo.Client, topic string, value []byte) error {
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return err
	}
	sent, err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: value}).First()
	if err != nil {
		return err
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(sent.Offset)}})
	if records := client.PollFetches(ctx).Records(); len(records) == 0 || !bytes.Equal(records[0].Value, value) {
		return errors.New("the record did not come back")
	}
	return nil
}

func main() {
	bootstrap, topic := os.Args[1], os.Args[2]
	value := make([]byte, must(strconv.Atoi(os.Args[3])))
	must(rand.Read(value))
	for _, text := range os.Args[4:] {
		var settings map[string]string
		if err := json.Unmarshal([]byte(text), &settings); err != nil {
			log.Fatal(err)
		}
		client := must(kgo.NewClient(append(options(settings), kgo.SeedBrokers(bootstrap))...))
		if err := visit(client, topic, value); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("admitted")
		}
	}
}
