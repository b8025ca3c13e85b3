use std::path::PathBuf;

use clap::Args;
use weir_core::{Context, Result};
use weir_server::MqttListener;

#[derive(Args)]
pub struct MqttOptions {
    /// Take MQTT messages at this address, such as 127.0.0.1:1883. A token is the password
    #[arg(long, env = "WEIR_MQTT", value_name = "ADDR")]
    mqtt: Option<String>,
    /// The same over TLS, such as 0.0.0.0:8883
    #[arg(long, env = "WEIR_MQTT_TLS", value_name = "ADDR", requires_all = ["mqtt_certificate", "mqtt_key"])]
    mqtt_tls: Option<String>,
    /// Its certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "mqtt_tls")]
    mqtt_certificate: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "mqtt_tls")]
    mqtt_key: Option<PathBuf>,
}

impl MqttOptions {
    pub fn listens(&self) -> bool {
        self.mqtt.is_some() || self.mqtt_tls.is_some()
    }

    pub async fn bind(&self) -> Result<Vec<MqttListener>> {
        let read =
            |path: &PathBuf| std::fs::read_to_string(path).or_invalid(format_args!("cannot read {}", path.display()));
        let files = self.mqtt_certificate.as_ref().zip(self.mqtt_key.as_ref());
        let tls = files.map(|(chain, key)| weir_sink::server_config(&read(chain)?, &read(key)?)).transpose()?;
        let mut listeners = Vec::new();
        for (address, tls, scheme) in [(&self.mqtt, None, "mqtt"), (&self.mqtt_tls, tls, "mqtts")] {
            let Some(address) = address else { continue };
            let socket = super::serve::listen(address, if tls.is_some() { "--mqtt-tls" } else { "--mqtt" }).await?;
            let address = socket.local_addr().context("listening")?;
            tracing::info!(url = format!("{scheme}://{address}"), "listening for MQTT");
            if tls.is_none() && !address.ip().is_loopback() {
                tracing::warn!("MQTT clients' tokens cross the network in the clear; --mqtt-tls protects them");
            }
            listeners.push(MqttListener { socket, tls });
        }
        Ok(listeners)
    }
}
