// Reserves 50 pages for a job, and then pays for the 30 that it took. Usage: go run worker.go TENANT
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"
)

type object = map[string]any

type decision struct {
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason"`
	ID      string `json:"id"`
}

var client = http.Client{Timeout: 5 * time.Second}

func call(verb string, body object, answer any) error {
	url := os.Getenv("DECISION_URL")
	if url == "" {
		url = "http://127.0.0.1:9003"
	}
	payload, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest("POST", url+"/v1/"+verb, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+os.Getenv("DECISION_TOKEN"))
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s", response.Status, text)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("name a tenant")
	}
	keys := object{"pages": os.Args[1], "jobs": os.Args[1]}
	var answer decision
	if err := call("consume", object{"keys": keys, "cost": 50}, &answer); err != nil {
		log.Fatal(err)
	}
	if !answer.Allowed {
		log.Fatalf("refused: %s", answer.Reason)
	}

	pages := 30 // The job runs here.
	fmt.Printf("printed %d pages\n", pages)
	if err := call("settle", object{"id": answer.ID, "cost": pages}, &object{}); err != nil {
		log.Fatal(err)
	}
}
