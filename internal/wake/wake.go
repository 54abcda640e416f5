// Package wake tells a goroutine that there is work, without waiting for it.
package wake

// Up needs a channel with room for one. Calls that come before the goroutine has looked count as one.
func Up(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
